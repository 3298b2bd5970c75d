import numpy as np
import pytest
from scipy import special, stats

import rbm_widgets as rw
from tests import oracles
from tests.cases import create_rows
from tests.engine.machines import COUNTS, DISCRETE, REAL, create_model_and_oracle, decode_states


def test_free_energy_and_log_z_match_values_worked_by_hand():
    model = rw.RBM.from_arrays([[1, -1], [0.5, 2], [-1.5, 0.25]], [0.1, -0.2, 0.3], [-0.5, 0.4])
    assert model.log_partition().value == pytest.approx(4.4525255013, abs=1e-7)
    assert model.free_energy([1, 0, 1]) == pytest.approx(-1.24664384, abs=1e-7)
    assert model.score_samples([[1, 0, 1]]) == pytest.approx([1.24664384], abs=1e-7)


@pytest.mark.parametrize("method", ["auto", "ais"])
@pytest.mark.parametrize("name", DISCRETE | REAL | COUNTS)
def test_log_likelihood_matches_enumeration(name, method):
    model, machine = create_model_and_oracle(name)
    rows = machine.visible.states[
        np.random.default_rng(0).choice(
            len(machine.visible.states), 12, p=machine.compute_visible_distribution()
        )
    ]
    log_base = (
        -(rows**2).sum(axis=1) / 2 if model.visible.units[0].name in ("gaussian", "relu") else 0
    )
    expected = machine.compute_log_weights(rows) + log_base - machine.compute_log_partition()
    actual = model.log_likelihood(decode_states(model, rows), method, steps=400)
    np.testing.assert_allclose(
        actual.per_row, expected, atol=1e-5 if actual.method == "exact" else 0.04
    )
    assert actual.interval[0] - 1e-5 <= expected.mean() <= actual.interval[1] + 1e-5
    is_listable = name not in ("continuous", "both unbounded")
    assert actual.method == ("exact" if method == "auto" and is_listable else "ais")
    np.testing.assert_allclose(
        model.transform(decode_states(model, rows)), machine.compute_hidden_means(rows), atol=1e-5
    )


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_gaussian_units_have_the_form_of_cho_ilin_and_raiko(method):
    model, machine = create_model_and_oracle("gaussian visible")
    variance, (weights, b, c), h = np.array([0.3, 1.7]), machine.arrays, machine.hidden.states
    with model.edit() as m:
        m.parameters["visible_log_variance"][...] = np.log(variance)
    v, shift = np.random.default_rng(0).normal(size=(5, 2)), h @ weights.T
    energy = ((v - b) ** 2 / variance / 2).sum(axis=1) - np.logaddexp(
        0, c + v / variance @ weights
    ).sum(axis=1)
    log_z = (
        special.logsumexp(h @ c + ((b * shift + shift**2 / 2) / variance).sum(axis=1))
        + np.log(2 * np.pi * variance).sum() / 2
    )
    np.testing.assert_allclose(model.free_energy(v), energy, atol=1e-5)
    assert model.log_partition(method, steps=1000).value == pytest.approx(
        log_z, abs=1e-5 if method == "exact" else 0.04
    )


def test_density_is_in_the_units_of_the_data():
    x = np.random.default_rng(0).normal([5e6, -3], [2e3, 0.01], (500, 2))
    model = rw.RBM(2, init_scale=0, seed=0).fit(x, steps=0, progress=False)
    expected = stats.norm(x.mean(axis=0), x.std(axis=0)).logpdf(x).sum(axis=1)
    np.testing.assert_allclose(model.log_likelihood(x).per_row, expected, atol=1e-4)


@pytest.mark.parametrize(("n_visible", "n_hidden"), [(60, 17), (17, 60)])
def test_large_exact_sum_agrees_with_the_plain_formula(n_visible, n_hidden):
    rng = np.random.default_rng(0)
    weights, b, c = (
        rng.normal(0, 0.5, shape).astype(np.float32)
        for shape in ((n_visible, n_hidden), n_visible, n_hidden)
    )
    w, small, large = (weights.T, c, b) if n_hidden < n_visible else (weights, b, c)
    states = (np.arange(2**17)[:, None] >> np.arange(17) & 1).astype(float)
    expected = special.logsumexp(states @ small + np.logaddexp(0, states @ w + large).sum(axis=1))
    actual = rw.RBM.from_arrays(weights, b, c).log_partition()
    assert (actual.value, actual.method) == (pytest.approx(expected, abs=1e-4), "exact")


def test_word_counts_have_a_partition_function_for_each_length():
    model, machine = create_model_and_oracle("counts")
    assert model.log_partition(length=4).value == pytest.approx(
        machine.compute_log_partition(), abs=1e-6
    )
    rows = np.array([[n, 1, 0] for n in range(40)])
    exact, annealed = (
        model.log_likelihood(rows, method, steps=1000) for method in ("exact", "ais")
    )
    np.testing.assert_allclose(annealed.per_row, exact.per_row, atol=0.4)
    assert "interpolated" in annealed.note
    with pytest.raises(ValueError, match="length"):
        model.log_partition()


def test_interval_widens_when_annealing_is_too_short_to_agree():
    machine = oracles.create_random_machine(oracles.BIT**10, oracles.BIT**8, scale=4)
    model = rw.RBM.from_arrays(*machine.arrays, seed=0)
    short, long = (model.log_partition("ais", steps=steps) for steps in (3, 3000))
    assert np.ptp(short.interval) > 5 * np.ptp(long.interval)
    assert long.interval[0] < machine.compute_log_partition() < long.interval[1]


@pytest.mark.parametrize("name", ["binary", "spins", "categorical", "custom units", "relu hidden"])
def test_pseudo_likelihood_matches_enumeration(name):
    model, machine = create_model_and_oracle(name)
    states = machine.visible.states
    distribution = machine.compute_visible_distribution()
    size = model.visible.units[0].group_size
    expected = np.zeros(len(states))
    for first in range(0, states.shape[1], size):
        others = np.delete(states, slice(first, first + size), axis=1)
        expected += np.log(distribution / ((others[:, None] == others).all(axis=2) @ distribution))
    np.testing.assert_allclose(
        model.pseudo_likelihood(decode_states(model, states)), expected, atol=1e-6
    )


@pytest.mark.parametrize("method", ["transform", "reconstruct", "free_energy", "pseudo_likelihood"])
def test_large_input_matches_small_input(method):
    rng = np.random.default_rng(0)
    model = rw.RBM.from_arrays(
        rng.normal(0, 0.2, (40, 300)), rng.normal(size=40), rng.normal(size=300)
    )
    x = rng.random((1_200 if method == "pseudo_likelihood" else 40_500, 40)) < 0.3
    np.testing.assert_allclose(
        getattr(model, method)(x)[-5:], getattr(model, method)(x[-5:]), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("size", [100, 10_000])
def test_free_energy_is_right_for_extreme_fields(size):
    model = rw.RBM.from_arrays([[size, -size]], [0], [0, 0])
    assert model.free_energy([[1], [0]]) == pytest.approx([-size, -2 * np.log(2)])
    assert model.log_likelihood([[1]]).value == pytest.approx(0, abs=1e-9)


def test_grey_levels_are_scored_as_seeded_draw_with_a_note():
    model, x = create_model_and_oracle("binary")[0], create_rows("continuous", width=4)
    first, again = model.log_likelihood(x), model.log_likelihood(x)
    assert first.value == again.value != model.log_likelihood(x, seed=1).value
    assert "seeded draw" in repr(first)
    assert not model.log_likelihood(x > 0.5).note


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"hidden": "noisy_relu"}, lambda m, x: m.log_likelihood(x), "no energy.*relu"),
        ({"hidden": "noisy_relu"}, lambda m, x: m.free_energy(x), "no energy"),
        ({"visible": "gaussian"}, lambda m, x: m.pseudo_likelihood(x), "discrete"),
        ({}, lambda m, x: m.log_partition("exact"), "limit.*ais"),
        ({}, lambda m, x: m.log_partition("annealed"), '"exact" or "ais"'),
        ({}, lambda m, x: m.log_partition(runs=1), "runs must be"),
    ],
)
def test_score_that_does_not_exist_is_rejected_with_the_reason(options, call, message):
    x = create_rows("bernoulli", width=50)
    with pytest.raises(ValueError, match=message):
        call(rw.RBM(50, **options).fit(x, steps=0, progress=False), x)
