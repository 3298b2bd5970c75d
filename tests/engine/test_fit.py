import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.backend import Backend, bursts
from rbm_widgets.data import Batches, Examples
from rbm_widgets.training import history
from tests.cases import CASES, assert_same_parameters, create_rows

X = create_rows("bernoulli", n=200)


def fit_model(x=X, n_hidden=5, **settings):
    return rw.RBM(n_hidden, seed=0).fit(x, progress=False, **settings)


def collect_batches(data, size, steps):
    batches, actual = Batches(data, Backend(), seed=0), []
    batches.seek_row(0, size)
    arrays = batches.arrays | {"count/rows": np.zeros(1, int)}
    for _ in range(steps):
        assert batches.refill_indices() >= 1
        actual.append(batches.get_batch(arrays)[0])
        batches.advance_cursor(arrays)
        batches.rows_consumed += size
    return np.concatenate(actual).ravel()


def test_every_row_is_used_once_an_epoch_in_a_new_order():
    epochs = collect_batches(Examples(np.arange(13)[:, None]), 10, 13 * 2100).reshape(-1, 13)
    assert (np.sort(epochs, axis=1) == np.arange(13)).all()
    assert len(np.unique(epochs, axis=0)) > 0.999 * len(epochs)


def test_weighted_rows_are_sampled_in_proportion():
    rows = collect_batches(Examples(np.arange(4)[:, None]).with_weights([1, 0, 2.5, 0.5]), 10, 2000)
    np.testing.assert_allclose(np.bincount(rows) / len(rows), [0.25, 0, 0.625, 0.125], atol=0.01)


def test_sample_weights_set_the_learned_distribution():
    x = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1]])
    probabilities = np.exp(
        fit_model(x, sample_weight=[3, 1, 0], steps=3000).log_likelihood(x).per_row
    )
    np.testing.assert_allclose(probabilities, [0.75, 0.25, 0], atol=0.05)


@pytest.mark.parametrize(
    ("rows", "settings"), [(13, {"batch_size": 10}), (3, {}), (1, {}), (40, {"n_chains": 3})]
)
def test_edge_case_sizes_train(rows, settings):
    before, after = (
        fit_model(X[:rows], epochs=n, **settings).log_likelihood(X[:rows]).value for n in (0, 300)
    )
    assert after > before + 0.3


def test_rows_sorted_by_class_train_as_well_as_shuffled_ones():
    x = create_rows("bernoulli", n=2000)
    shuffled, in_order = (
        fit_model(rows, epochs=60).log_likelihood(x).value
        for rows in (x, np.sort(x.view("V9"), axis=0).view(bool))
    )
    assert in_order == pytest.approx(shuffled, abs=0.05)


def test_run_does_not_depend_on_the_length_of_its_bursts(monkeypatch):
    usual = fit_model(steps=300)
    monkeypatch.setattr(bursts, "BURST_SECONDS", 0)
    assert_same_parameters(usual, fit_model(steps=300))


def test_second_fit_resumes_chains_optimizer_and_data_stream():
    whole = fit_model(steps=50, schedule="constant")
    parts = fit_model(steps=20, schedule="constant").fit(
        X, steps=30, schedule="constant", progress=False
    )
    assert_same_parameters(whole, parts)
    assert parts.history.step.is_monotonic_increasing
    assert parts.history.step.iloc[-1] == 50


def test_epochs_count_passes_over_the_rows():
    last = fit_model(epochs=3, batch_size=30).history.iloc[-1]
    assert (last.step, last.epoch, last.learning_rate) == (20, pytest.approx(3), 0)


def test_without_a_length_fit_stops_at_the_best_validation_likelihood(capsys):
    x, validation = np.split(create_rows("bernoulli", n=230, width=14), [30])
    model = rw.RBM(40, seed=0).fit(x, validation=validation, l2=0)
    tracked, exact = model.history.log_likelihood.dropna(), model.log_likelihood(validation).value
    assert tracked.iloc[-1] < tracked.max() - 0.3
    assert exact == pytest.approx(tracked.max(), abs=0.15)
    assert "Kept the best model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "words"), [({}, "180 rows, 20 held out"), ({"epochs": 1}, "200 rows:")]
)
def test_rows_are_held_out_only_when_needed_and_progress_bar_reports_it(capsys, settings, words):
    rw.RBM(2, seed=0).fit(X, **settings)
    assert words in capsys.readouterr().err


def test_model_without_an_energy_stops_on_its_reconstructions():
    model = rw.RBM(3, hidden="noisy_relu", seed=0).fit(X, progress=False)
    assert "log_likelihood" not in model.history
    assert (
        model.history.reconstruction_error_validation.iloc[-1]
        < model.history.reconstruction_error_validation.iloc[0]
    )


@pytest.mark.parametrize(
    "name", ["visible gaussian", "visible counts", "both unbounded", "RBForest"]
)
def test_tracked_likelihood_is_that_of_the_model(name):
    validation = create_rows(CASES[name].data, n=100)[60:]
    model = CASES[name].fit(steps=400, validation=validation)
    assert model.history.log_likelihood.iloc[-1] == pytest.approx(
        model.log_likelihood(validation, steps=500).value, abs=0.25
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_divergence_names_the_cause_and_keeps_last_finite_model(optimizer):
    model = fit_model(steps=200)
    with pytest.raises(rw.DivergenceError, match="learning rate of 1000"):
        model.fit(X, steps=1000, learning_rate=1000, optimizer=optimizer, progress=False)
    assert abs(model.weights).max() < 110
    assert np.isfinite(model.fit(X, steps=10, progress=False).free_energy(X)).all()


def test_interrupt_leaves_a_usable_model(monkeypatch):
    model, run = fit_model(steps=0), bursts.BurstSizer.run_burst

    def raise_interrupt(self, replay, steps):
        run(self, replay, steps)
        if steps > 10:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(bursts.BurstSizer, "run_burst", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, steps=10**6, schedule="constant", progress=False)
    done = int(model.read_snapshot()["count/steps"][0])
    assert_same_parameters(
        model.fit(X, steps=100 - done, schedule="constant", progress=False),
        fit_model(steps=100, schedule="constant"),
    )


def test_very_sparse_wide_data_does_not_saturate_the_hidden_units():
    x = np.random.default_rng(0).random((300, 5000)) < 0.001
    hidden = fit_model(x, n_hidden=20, epochs=30).transform(x)
    assert ((hidden > 0.02) & (hidden < 0.98)).mean() > 0.5


def test_constant_column_and_values_in_millions_train_finitely():
    x = np.column_stack([1e6 * create_rows("gaussian"), np.full(60, 7.0)])
    model = fit_model(x, steps=2000)
    assert model.parameters["visible_log_variance"].min() == pytest.approx(np.log(0.01), abs=1e-3)
    assert np.isfinite(model.log_likelihood(x).value)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_has_same_samples_and_continuation(clone):
    model = fit_model(steps=30)
    other = clone(model)
    np.testing.assert_array_equal(model.sample(9, steps=3), other.sample(9, steps=3))
    assert_same_parameters(*(each.fit(X, steps=30, progress=False) for each in (model, other)))


def test_history_stays_bounded_and_spans_the_run():
    kept = history.History()
    for step in range(3 * history.CAPACITY):
        kept.add_scores(step, {"score": -step})
    frame = kept.to_frame()
    assert len(frame) <= history.CAPACITY
    assert (frame.step.iloc[0], frame.score.iloc[-1]) == (0, -step)
    assert frame.step.diff().max() < 12


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"learning_rte": 0.1}, TypeError, 'Did you mean "learning_rate"'),
        ({"learning_rate": -1}, ValueError, "learning_rate must be a number from 0, not -1"),
        ({"learning_rate": float("nan")}, ValueError, "not nan"),
        ({"k": 1.5}, ValueError, "k must be a whole number from 1 to 1,000"),
        ({"k": True}, ValueError, "not True"),
        ({"momentum": 1}, ValueError, "below 1"),
        ({"sampler": "PCD"}, ValueError, 'Did you mean "pcd"'),
        ({"averaging": None}, ValueError, "averaging must be"),
        ({"epochs": 1, "steps": 1}, ValueError, "not both"),
        ({"frozen": ["weight"]}, ValueError, 'Did you mean "weights"'),
        ({"sampler": "pt", "dropout": 0.1}, ValueError, "dropout"),
        ({"sampler": "pt", "n_chains": 10**6, "n_temperatures": 1000}, ValueError, "limit"),
        ({"sample_weight": [1, 2]}, ValueError, "each of 200 rows"),
        ({"sample_weight": np.zeros(200)}, ValueError, "not all zero"),
    ],
)
def test_invalid_setting_is_named_and_leaves_model_uninitialized(settings, error, message):
    model = rw.RBM(3)
    with pytest.raises(error, match=message):
        model.fit(X, **settings)
    assert model.fit(X[:, :4], steps=1, progress=False).weights.shape == (4, 3)


def test_scripts_never_import_jupyter():
    script = (
        "import sys, rbm_widgets as rw;"
        "rw.RBM(2, device='cpu').fit([[0, 1], [1, 0]], steps=2).sample(1);"
        "print(*{'IPython', 'ipywidgets', 'traitlets', 'bqplot', 'pandas'} & set(sys.modules))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout.strip()
        == b""
    )


@pytest.mark.parametrize(
    ("width", "requested", "expected"),
    [
        (101, {}, (3, 0.004, 0)),
        (101, {"steps": 20_000}, (2, 0.008, 0)),
        (101, {"epochs": 10_000}, (2, 0.008, 0)),
        (101, {"epochs": 10_001}, (3, 0.004, 0)),
        (101, {"steps": 9, "sampler": "pt"}, (1, 0.004, 0.9)),
        (100, {"steps": 9, "sampler": "pcd"}, (3, 0.004, 0.9)),
    ],
)
def test_large_and_brief_runs_have_defaults_of_their_own(width, requested, expected):
    x, requested = np.eye(200, width, dtype=bool), rw.Settings().with_changes(requested)
    chosen = rw.RBM(400).new_run(x, None, None, None, requested, live=False).session.settings
    assert (chosen.k, chosen.learning_rate, chosen.momentum) == expected
