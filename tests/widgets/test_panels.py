import itertools

import numpy as np
import pytest
from PIL import Image

import rbm_widgets as rw
from rbm_widgets.widgets.panels import Panel
from tests.cases import CASES, assert_same_parameters, create_ratings_log
from tests.widgets.conftest import X, create_trainer, wait_for_steps, wait_until

BARS = rw.datasets.bars_and_stripes(3).x


@pytest.mark.parametrize(
    "name", [*(n for n, case in CASES.items() if not case.settings), "ratings"]
)
def test_every_tab_works_for_every_kind_of_model_and_changes_no_run(name, tmp_path):
    def create_case_trainer():
        if name == "ratings":
            return rw.Trainer(rw.Recommender(3, seed=0), create_ratings_log())
        return rw.Trainer(CASES[name].create_model("numpy"), CASES[name].x, CASES[name].y, steps=2)

    trainer, plain = create_case_trainer(), create_case_trainer()
    for _ in trainer._run.session.plan.stages:
        for tab in {"inspect", "dream", "understand", "fit"} & {*trainer._dashboard._tabs}:
            trainer.export(tmp_path / "tab.png", tab)
        if hasattr(trainer.model, "sample"):
            trainer.dream().step(2)
        trainer._dashboard._preview_checkpoint(0)
        for each in trainer, plain:
            each.step(2)
    assert len(trainer.inspect(1, layer=1).examples)
    with Image.open(tmp_path / "tab.png") as exported:
        assert exported.width > 500
    assert rw.compare(trainer, plain.model).create_image().encode_png()
    assert rw.widgets.cards.render_card(trainer.model).startswith("<div")
    assert_same_parameters(trainer.model, plain.model)


def test_hidden_panel_is_idle_and_visible_panel_refreshes(trainer, monkeypatch):
    drawn, panel = [], trainer.understand()
    monkeypatch.setattr(Panel, "refresh", lambda _: drawn.append(1))
    assert wait_for_steps(trainer.start(), 3000)
    assert drawn == []
    panel._gallery._handle_custom_msg({"painted": 0}, [])
    wait_until(lambda: drawn)
    assert wait_for_steps(trainer, 3000)
    assert drawn == [1]


def test_unit_is_inspected_silenced_reset_and_deleted(trainer):
    trainer.step(200)
    model, unit = trainer.model, trainer.inspect(2)
    np.testing.assert_array_equal(unit.weights, model.weights[:, 2])
    np.testing.assert_allclose(model.transform(unit.examples)[:, 2], unit.activity, atol=1e-6)
    assert (np.diff(unit.activity) <= 0).all()
    unit.silence()
    trainer.step(20)
    assert unit.activity.max() < 1e-4
    unit.reset()
    assert unit.activity == pytest.approx(0.5, abs=0.05)
    unit.delete()
    assert model.n_hidden == 4
    with pytest.raises(ValueError, match="unit must be a whole number from 0 to 3"):
        trainer.inspect(4)


@pytest.fixture
def bars():
    trainer = rw.Trainer(rw.RBM(12, seed=0), BARS, validation=BARS, learning_rate=0.05)
    trainer.step(3000)
    return trainer


def test_divergence_is_that_of_the_enumerated_model(bars):
    model = bars.model
    states = np.array(list(itertools.product([0, 1], repeat=9)))
    weights = np.exp(states @ model.visible_bias.astype(float))
    weights *= (1 + np.exp(states @ model.weights.astype(float) + model.hidden_bias)).prod(axis=1)
    shares = (states[:, None] == BARS.reshape(16, 9)).all(axis=2).mean(axis=1)
    seen = shares > 0
    expected = shares[seen] @ np.log(shares[seen] * weights.sum() / weights[seen])
    assert bars.understand().divergence == pytest.approx(expected, abs=1e-4)


def test_dream_imputes_missing_values_and_clamps_given_ones(bars):
    incomplete = np.array([[1, 0, 1], [1, 0, 1], [np.nan] * 3])
    dream, fillings = bars.dream(incomplete), []
    for _ in range(20):
        dream.step(5)
        fillings.append(dream.sample[0])
    np.testing.assert_allclose(np.mean(fillings, axis=0), [[1, 0, 1]] * 3, atol=0.25)
    dream.clamp(units=[0, 3])
    dream.step(3)
    assert dream._dream.states[1][0, [0, 3]].all()


def test_dream_samples_clamped_label():
    x, y = np.repeat(np.eye(2), 4, axis=1)[[0, 1] * 30], ["left", "right"] * 30
    trainer = rw.Trainer(rw.ClassRBM(6, np.inf, seed=0), x, y)
    trainer.step(1500)
    for label, row in zip(y[:2], x, strict=False):
        (dream := trainer.dream(label=label)).step(200)
        np.testing.assert_allclose(dream.sample[0], row, atol=0.3)


def test_plain_updates_are_collinear_and_enhanced_ones_are_not():
    x, alike = rw.datasets.load_digits().x[:500] < 128, {}
    for gradient in "plain", "enhanced":
        trainer = rw.Trainer(
            rw.RBM(20, seed=0), x, gradient=gradient, optimizer="sgd", sampler="cd"
        )
        trainer.step(100)
        alike[gradient] = abs(trainer.understand().cosines[np.triu_indices(20, 1)]).mean()
    assert alike["plain"] > 1.5 * alike["enhanced"]


def test_comparison_labels_runs_by_differing_settings(trainer):
    trainer.step(30)
    (fork := trainer.fork(k=4)).step(30)
    chart = rw.compare(trainer, fork)._charts[0]
    assert [series.label for series in chart.plot.series] == [
        "1. sampler exact, k 1",
        "2. sampler pt, k 4",
    ]
    assert chart.lines.x.max(axis=1).tolist() == [20, 60]
    table = rw.sweep(rw.RBM(2), X, {"k": [1, 2, 0]}, steps=30, progress=False)
    assert len(rw.compare(table)._gallery.pictures) == 2


def test_any_panel_displays_alone_and_closes_with_trainer():
    trainer = create_trainer()
    parts = [trainer.panel(name) for name in ("header", "curves", "pictures", "dream", "code")]
    with pytest.raises(ValueError, match='Did you mean "curves"'):
        trainer.panel("curve")
    trainer.close()
    assert [part.comm for part in parts] == [None] * 5


@pytest.mark.parametrize("shape", [(2, 8, 8), (3, 8, 8), (8, 8, 3), (8, 8, 1)])
def test_stereo_pairs_and_colour_planes_are_drawn_as_images(shape):
    x = np.random.default_rng(0).random((20, *shape))
    (trainer := create_trainer(x)).step(1)
    assert not trainer._dashboard.gallery.pictures["samples"].stretch
    assert rw.show(x, x).data.startswith(b"\x89PNG")
