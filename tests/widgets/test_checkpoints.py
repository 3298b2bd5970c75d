"""Undo, rewind, forks, saved runs and scripts all continue bit for bit."""

import numpy as np
import pandas as pd
import pytest

import rbm_widgets as rw
from rbm_widgets.training import checkpointing
from tests.cases import CASES, assert_same_parameters, create_ratings_log
from tests.widgets.conftest import X, create_trainer, wait_for_steps, wait_until

RUNS = {
    "plain": lambda: (rw.RBM(5, seed=0), X, {}),
    "adaptive": lambda: (rw.RBM(5, seed=0), X, {"schedule": "adaptive", "sampler": "pcd"}),
    "patient": lambda: (rw.RBM(30, seed=0), np.tile(X, 4), {"patience": 5, "sampler": "pcd"}),
    "stages": lambda: (rw.DBM([4, 3], seed=0), X, {"steps": 27}),
    "classifier": lambda: (rw.Classifier([4], seed=0), X, {"y": X[:, 0], "epochs": 200}),
    "recommender": lambda: (rw.Recommender(3, seed=0), create_ratings_log(), {}),
}


def start_trainer(name):
    model, x, options = RUNS[name]()
    trainer = rw.Trainer(model, x, **options)
    trainer.step(20)
    return trainer


def assert_same_run(one, other):
    states = [trainer.model.store.read_state().arrays for trainer in (one, other)]
    np.testing.assert_equal(*states)
    assert (one.settings, one.steps_done) == (other.settings, other.steps_done)
    assert (
        one._run.session.run_state.early_stopping[1:]
        == other._run.session.run_state.early_stopping[1:]
    )


@pytest.mark.parametrize("name", RUNS)
def test_undo_rewind_fork_and_load_continue_bit_for_bit(name, tmp_path):
    plain, trainer = start_trainer(name), start_trainer(name)
    trainer.save(tmp_path / "run")
    fork = trainer.fork()
    loaded = rw.load(tmp_path / "run", RUNS[name]()[1], RUNS[name]()[2].get("y"))
    trainer.model.add_hidden(2, layer=1)
    trainer.step(15)
    trainer.change(learning_rate=0.1, batch_size=7)
    trainer.step(5)
    trainer.undo()
    assert (trainer.steps_done, trainer.batch_size) == (35, 100)
    trainer.undo()
    for each in plain, trainer, fork, loaded:
        each.step(45)
        assert_same_run(each, plain)
    trainer.rewind(11)
    assert trainer.history.step.max() == 11
    trainer.step(54)
    assert_same_run(trainer, plain)
    pd.testing.assert_frame_equal(trainer.events, plain.events)


@pytest.mark.parametrize("name", ["deep counts", "coupled tempered", "lbfgs", "posterior input"])
def test_model_at_gives_any_step_across_a_resize(name):
    case, models = CASES[name], {}
    trainer = rw.Trainer(case.create_model(), case.x, case.y, **case.settings or {})
    for step in range(1, 7):
        trainer.step(1)
        if step == 3:
            trainer.model.add_hidden(2)
        models[step] = trainer.fork().model
    for step, model in models.items():
        assert_same_parameters(trainer.model_at(step), model)
    assert trainer.steps_done == 6


def test_rewind_can_be_undone_and_so_loses_nothing(trainer):
    trainer.step(40)
    fork, history = trainer.fork(), trainer.history
    trainer.rewind(5)
    trainer.step(3)
    trainer.undo()
    assert_same_run(trainer, fork)
    pd.testing.assert_frame_equal(trainer.history, history)
    assert_same_parameters(trainer.model_at(30), fork.model_at(30))


def test_undo_restores_failed_run_and_its_data(trainer):
    trainer.step(5)
    trainer.data = X[:50]
    trainer.change(optimizer="sgd", learning_rate=1e6)
    with pytest.warns(RuntimeWarning, match="diverged"):
        trainer.step(99)
    trainer.undo()
    assert (trainer.status, trainer.optimizer, len(trainer.data)) == ("paused", "adam", 50)
    trainer.undo()
    assert trainer.data is X
    with pytest.raises(ValueError, match="no change"):
        trainer.undo()


def test_running_trainer_continues_after_an_undo(trainer):
    assert wait_for_steps(trainer.start())
    trainer.k = 3
    trainer.undo()
    assert (trainer.k, wait_for_steps(trainer), len(trainer.events)) == (1, True, 0)


def test_rejected_change_leaves_nothing_to_undo_and_training_elsewhere_is_never_undone(trainer):
    with pytest.raises(ValueError, match="k must"):
        trainer.k = 0
    assert not trainer._run.checkpointer.tree.undo_points
    trainer.k = 2
    trainer.model.fit(X, steps=5, progress=False)
    with pytest.raises(ValueError, match="no change"):
        trainer.undo()


def test_checkpoints_respect_budget_and_every_step_is_reachable(monkeypatch):
    monkeypatch.setattr(checkpointing, "WAYPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpointing, "WAYPOINT_FRACTION", 1e9)
    trainer, plain = create_trainer(sampler="pt"), create_trainer(sampler="pt")
    trainer.memory_budget, timeline = 400_000, trainer._run.checkpointer.tree
    for _ in range(40):
        trainer.step(2)
    plain.step(33)
    assert 3 < len(timeline.path) < 20
    assert_same_parameters(trainer.model_at(33), plain.model)
    for n in range(30):
        trainer.l2 = n / 100
        trainer.step(1)
        assert timeline.size <= 400_000
    with pytest.raises(ValueError, match="the earliest that is kept"):
        trainer.rewind(33)
    trainer.undo()
    assert trainer.l2 == 0.28


def test_saved_run_requires_its_inputs_and_treats_other_rows_as_a_change(tmp_path):
    create_trainer(validation=X[:9]).save(tmp_path / "run")
    with pytest.raises(ValueError, match="trained with validation"):
        rw.load(tmp_path / "run", X)
    assert rw.load(tmp_path / "run", X[:99], validation=X[:9]).events.name.tolist() == ["data"]
    assert isinstance(rw.load(tmp_path / "run"), rw.RBM)


def test_script_repeats_the_run_and_keeps_text_as_text():
    name = "a'\n\"); raise SystemExit #"
    x = pd.DataFrame(X).rename(columns={0: name})
    model = rw.DBN([4, 3], {name: rw.Categorical([False, True])})
    trainer = rw.Trainer(model, x, steps=10, patience=3)
    trainer.step(13)
    trainer.change(sampler="cd", frozen=["visible_bias"])
    with trainer.edit() as m:
        m.add_hidden(2)
        m.remove_hidden([0], layer=1)
    trainer.start().wait()
    model.add_layer(4, rw.Categorical(2))
    trainer.step(4)
    exec(code := trainer.to_code(), names := {"x": x})
    assert "cannot" not in code
    assert_same_run(names["trainer"], trainer)
    with trainer.edit() as m:
        m.add_hidden(2)
        m.weights[0][0] = 0
    assert "edited by hand here" in trainer.to_code().splitlines()[-1]


def test_callbacks_fire_on_exact_steps_and_may_change_the_run(trainer):
    steps = []
    callback = trainer.every(7, lambda t: (steps.append(t.steps_done), t.model.add_hidden(1)))
    trainer.step(21)
    callback.cancel()
    trainer.step(9)
    assert (steps, trainer.model.n_hidden) == ([7, 14, 21], 8)


@pytest.mark.parametrize(
    "action", [lambda t: t.step(), lambda t: t.wait(), lambda t: t.model.fit(X)]
)
def test_error_in_a_callback_pauses_the_run(trainer, action):
    trainer.every(5, action)
    with pytest.warns(RuntimeWarning, match="inside a callback"):
        trainer.start().wait()
    assert (trainer.status, trainer.steps_done) == ("paused", 5)


def test_watch_is_plotted_and_its_error_stops_nothing(trainer):
    trainer.watch("<b>size", lambda model: 1 / (6 - model.n_hidden) * abs(model.weights).max())
    trainer.step(9)
    assert trainer.history["<b>size"].iloc[-1] == pytest.approx(abs(trainer.model.weights).max())
    assert "&lt;b&gt;size" in trainer._dashboard._watch_charts[0]._heading.value
    trainer.start().model.add_hidden(1)
    wait_until(lambda: "ZeroDivisionError" in trainer._dashboard.header.summary["message"])
    assert wait_for_steps(trainer)


def test_fork_of_finished_run_repeats_schedule():
    (trainer := create_trainer(steps=9)).start().wait()
    (fork := trainer.fork()).start().wait()
    assert fork.steps_done == 18


def test_undone_ratings_leave_the_log(tmp_path):
    trainer = start_trainer("recommender")
    trainer.data = [("newcomer", "novelty", 5)]
    trainer.undo()
    trainer.save(tmp_path / "run")
    assert_same_run(rw.load(tmp_path / "run", create_ratings_log()), trainer)
