import asyncio
import gc
import threading
import weakref

import ipywidgets
import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.settings import SETTINGS
from tests.cases import assert_same_parameters
from tests.widgets.conftest import X, create_trainer, wait_for_steps, wait_until

CHANGES = {
    "epochs": 10**6,
    "steps": 10**8,
    "patience": 1000,
    "max_speed": 1e6,
    "batch_size": 17,
    "learning_rate": 0.001,
    "bias_rate": 2,
    "schedule": "adaptive",
    "optimizer": "adagrad",
    "momentum": 0.5,
    "averaging": 0,
    "sampler": "cd",
    "k": 3,
    "n_chains": 7,
    "n_temperatures": 4,
    "gradient": "enhanced",
    "mean_field_steps": 2,
    "l1": 0.01,
    "l2": 0.01,
    "sparsity_target": 0.1,
    "sparsity_cost": 2,
    "max_grad_norm": 0.01,
    "dropout": 0.2,
    "frozen": ("weights",),
}
#: Settings that leave the next few steps as they were.
INERT = {"patience", "max_speed", "sparsity_cost", "mean_field_steps"}


def test_new_trainer_is_ready_with_a_model_and_a_first_frame(trainer):
    assert (trainer.status, trainer.steps_done, trainer.model.weights.shape) == ("ready", 0, (9, 5))
    assert trainer.chains.shape == (40, 9)
    wait_until(lambda: len(trainer.history))
    assert trainer.history.step.tolist() == [0]


def test_step_takes_exact_count_and_pauses(trainer):
    trainer.start()
    assert wait_for_steps(trainer)
    trainer.pause()
    before = trainer.steps_done
    trainer.step(37)
    assert (trainer.status, trainer.steps_done - before) == ("paused", 37)


def test_live_run_equals_fit():
    trainer = create_trainer(validation=X[:20], steps=600)
    trainer.step(7)
    trainer.start()
    while not trainer.wait(0.01):
        trainer.model.sample(2, steps=2)
    assert_same_parameters(trainer.model, rw.RBM(5, seed=0).fit(X, steps=600, progress=False))


def test_length_counts_from_when_it_is_set_and_a_finished_run_can_continue():
    trainer = create_trainer(epochs=5, batch_size=90)
    assert trainer.start().wait(60)
    assert (trainer.status, trainer.steps_done) == ("finished", 10)
    trainer.steps = 7
    assert (trainer.status, trainer.epochs) == ("paused", None)
    for expected in 17, 24:
        trainer.start().wait(60)
        assert trainer.steps_done == expected
    trainer.step(10)
    assert trainer.steps_done == 34


def test_epochs_stay_epochs_when_the_batch_changes():
    trainer = create_trainer(epochs=10, batch_size=90)
    trainer.step(10)
    trainer.batch_size = 9
    trainer.start().wait(60)
    assert (trainer.steps_done, trainer.history.epoch.iloc[-1]) == (110, pytest.approx(10))


@pytest.mark.parametrize("name", sorted(SETTINGS.keys() - {"stage", "input_dropout"}))
def test_setting_takes_effect_mid_run_with_the_weights_kept(name):
    changed, unchanged, heard = create_trainer(), create_trainer(), []
    changed.observe(lambda change: heard.append(change.new), name)
    for each in changed, unchanged:
        each.step(30)
    setattr(changed, name, CHANGES[name])
    assert_same_parameters(changed.model, unchanged.model)
    for each in changed, unchanged:
        each.step(30)
    assert np.array_equal(changed.model.weights, unchanged.model.weights) == (name in INERT)
    assert [getattr(changed, name)] == heard == [CHANGES[name]]
    assert changed.events[["step", "name"]].to_numpy().tolist() == [[30, name]]
    assert name in changed.trait_names()


def test_everything_can_change_while_it_runs(trainer):
    trainer.start()
    for name, value in CHANGES.items():
        setattr(trainer, name, value)
        trainer.model.add_hidden(1)
        assert wait_for_steps(trainer, 2), trainer.message
    assert trainer.model.n_hidden == 5 + len(CHANGES)


def test_new_rate_is_the_rate_of_the_next_step():
    trainer = create_trainer(steps=100)
    trainer.step(50)
    trainer.learning_rate = 0.5
    trainer.step(25)
    assert trainer.history.learning_rate.iloc[-1] == pytest.approx(0.25)


def test_invalid_change_changes_nothing(trainer):
    before = trainer.start().settings
    with pytest.raises(ValueError, match="k must be"):
        trainer.change(learning_rate=0.1, k=0)
    with pytest.raises(ValueError, match="frozen names"):
        trainer.frozen = "weight"
    with pytest.raises(AttributeError, match='Did you mean "learning_rate"'):
        trainer.learning_rte = 0.1
    with pytest.raises(ValueError, match="rows of 9 values"):
        trainer.data = X[:, :3]
    assert (trainer.settings, len(trainer.events), trainer.data is X) == (before, 0, True)
    assert wait_for_steps(trainer)


def test_new_data_continues_from_current_weights(trainer):
    trainer.step(500)
    weights, before = trainer.model.weights, trainer.model.log_likelihood(~X).value
    trainer.data = ~X
    np.testing.assert_array_equal(trainer.model.weights, weights)
    trainer.step(1500)
    assert trainer.model.log_likelihood(~X).value > before + 2
    assert trainer.events.label.tolist() == ["new data"]


def test_edit_blocks_training_and_applies_atomically(trainer):
    trainer.start()
    with trainer.edit() as m:
        step = trainer.steps_done
        m.add_hidden(3)
        m.weights[:, 0] = 0.5
        trainer.frozen = "weights"
        for blocking in trainer.wait, trainer.step:
            with pytest.raises(RuntimeError, match="inside an edit"):
                blocking()
        assert (trainer.model.n_hidden, trainer.steps_done) == (5, step)
    assert wait_for_steps(trainer)
    assert (trainer.model.weights[:, 0] == 0.5).all()
    assert trainer.events.iloc[-1][["step", "label"]].tolist() == [step, "+3 hidden"]


def test_threads_lose_no_edit_and_see_no_torn_model():
    trainer, torn = create_trainer(frozen=["visible_bias"]).start(), []
    before = trainer.model.visible_bias

    def increment_bias():
        for _ in range(8):
            with trainer.edit() as m:
                m.visible_bias += 0.25
                m.add_hidden(1)
            parameters = trainer.model.parameters
            added = len(parameters["hidden_bias"]) - 5
            torn.append(not np.allclose(parameters["visible_bias"], before + added / 4, atol=1e-5))

    threads = [threading.Thread(target=increment_bias) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (trainer.model.n_hidden, any(torn), wait_for_steps(trainer)) == (29, False, True)


def test_starting_another_run_on_a_model_pauses_the_first(trainer):
    second = rw.Trainer(trainer.start().model, X, optimizer="sgd")
    assert wait_for_steps(trainer)
    assert wait_for_steps(second.start())
    assert trainer.status == "paused"
    assert "elsewhere" in trainer.message
    trainer.model.fit(X, steps=5, progress=False)
    assert second.status == "paused"
    trainer.step(3)
    assert trainer.model.history.step.iloc[-1] == trainer.steps_done + second.steps_done + 5


def test_divergence_fails_keeps_the_model_and_can_be_recovered_from(trainer):
    trainer.step(50)
    weights, trainer.learning_rate = trainer.model.weights, 1e6
    with pytest.warns(RuntimeWarning, match="learning rate of 1e"):
        trainer.start().wait(60)
    assert (trainer.status, trainer.steps_done) == ("failed", 50)
    np.testing.assert_array_equal(trainer.model.weights, weights)
    trainer.learning_rate = 0.01
    assert wait_for_steps(trainer.start())


def test_removing_max_speed_takes_effect_immediately():
    trainer = create_trainer(max_speed=1e-4).start()
    wait_until(lambda: trainer.steps_done)
    assert not trainer.wait(0.2)
    assert trainer.steps_done == 1
    trainer.max_speed = None
    assert wait_for_steps(trainer)


def test_await_returns_at_the_end_and_cancelling_it_pauses():
    async def cell():
        await create_trainer(steps=50).start()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(create_trainer().start(), 0.1)

    asyncio.run(cell())
    assert [trainer.status for trainer in rw.Trainer.open_trainers] == ["finished", "paused"]


def test_patience_ends_a_live_run_at_its_best_model():
    trainer = rw.Trainer(rw.RBM(20, seed=0), X[:15], validation=X[15:], patience=5, l2=0)
    assert trainer.start().wait(120)
    assert trainer.model.log_likelihood(X[15:]).value == pytest.approx(
        trainer.history.log_likelihood.max(), abs=1e-3
    )
    assert "Kept the best model" in trainer.message


def test_closing_frees_the_threads_and_the_widgets_and_keeps_the_model():
    widgets, threads = set(ipywidgets.widgets.widget._instances), set(threading.enumerate())
    trainer = create_trainer().start()
    assert wait_for_steps(trainer)
    trainer.close()
    with pytest.raises(RuntimeError, match="closed"):
        trainer.start()
    model, reference = trainer.model, weakref.ref(trainer)
    del trainer
    wait_until(
        lambda: not any("helper" not in t.name for t in set(threading.enumerate()) - threads)
    )
    gc.collect()
    assert (reference(), set(ipywidgets.widgets.widget._instances)) == (None, widgets)
    assert model.sample(1, steps=1).shape == (1, 9)


@pytest.mark.parametrize("kind", [rw.DBN, rw.DBM])
def test_deep_trainer_passes_through_its_stages_and_can_be_controlled(kind):
    trainer, heard = rw.Trainer(kind([5, 4], seed=0), X), []
    trainer.observe(lambda change: heard.append(change.new), "stage")
    trainer.step(trainer.steps + 1)
    assert (trainer.stage, heard) == (2, [2])
    trainer.next_stage()
    assert (trainer.stage, trainer.steps) == (trainer.model.architecture.last_stage, None)
    with pytest.raises(ValueError, match="no stage after"):
        trainer.next_stage()
    trainer.stage, weights = 1, trainer.model.weights
    trainer.step(5)
    assert [(a == b).all() for a, b in zip(weights, trainer.model.weights, strict=True)] == [0, 1]
    trainer.stage = None
    trainer.start().model.add_layer(3)
    assert (trainer.stage, wait_for_steps(trainer), trainer.chains.shape[1]) == (3, True, 9)
    assert trainer.events.query("name == 'stage'").new.tolist()[-1] == 3


def test_best_model_survives_changes_of_length_patience_and_device():
    trainer = rw.Trainer(rw.RBM(20, seed=0), X[:15], validation=X[15:], patience=10**3, l2=0)
    trainer.step(3000)
    trainer.change(patience=999, steps=50)
    trainer.model.device = "numpy"
    assert trainer.start().wait(60)
    best = trainer.history.log_likelihood.max()
    assert trainer.model.log_likelihood(X[15:]).value == pytest.approx(best, abs=1e-3)


def test_best_model_never_overwrites_another_runs_training():
    trainer = create_trainer(patience=10**3, validation=X)
    trainer.step(500)
    trainer.model.fit(~X, steps=1500, progress=False)
    trainer.steps = 1
    trainer.start().wait(60)
    assert trainer.model.log_likelihood(~X).value > trainer.model.log_likelihood(X).value


def test_step_returns_promptly_when_finished_and_under_max_speed():
    for settings in {"steps": 0}, {"max_speed": 1e-6}:
        trainer = create_trainer(**settings)
        trainer.step(1)
        assert trainer.steps_done == 1


def test_edit_that_the_settings_do_not_allow_changes_nothing():
    trainer = create_trainer(sampler="pt", n_chains=10**5)
    with pytest.raises(ValueError, match="limit"):
        trainer.model.add_hidden(1000)
    assert trainer.model.n_hidden == 5
