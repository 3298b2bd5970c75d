import copy

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.backend import REFERENCE
from rbm_widgets.data import Examples
from rbm_widgets.learning import Defaults, Learner, TrainingInputs
from rbm_widgets.learning.learner import NUMERIC_SETTINGS
from rbm_widgets.learning.objectives import ContrastiveObjective, contrastive
from rbm_widgets.learning.schedules import adapt_rate
from rbm_widgets.networks import Phase, Topology
from rbm_widgets.sampling.samplers import pcd
from rbm_widgets.training import model_store
from tests.cases import CASES, assert_same_parameters, create_rows
from tests.engine.machines import COUNTS, DISCRETE, REAL, create_model_and_oracle, decode_states

TEXTBOOK = {
    "optimizer": "sgd",
    "gradient": "plain",
    "averaging": 0,
    "bias_rate": 1,
    "l2": 0,
    "schedule": "constant",
    "progress": False,
}


@pytest.mark.parametrize("name", CASES)
def test_replay_equals_eager(name):
    assert_same_parameters(CASES[name].fit(), CASES[name].fit("numpy"), tolerance=2e-4)


@pytest.mark.parametrize("name", ["RBM", "sampler pt", "visible gaussian"])
def test_float32_stays_near_the_float64_reference(name, monkeypatch):
    actual = CASES[name].fit()
    monkeypatch.setattr(model_store, "get_backend", lambda _: REFERENCE)
    assert_same_parameters(actual, CASES[name].fit(), tolerance=2e-4)


def measure_gradient(model, rows, steps, **settings):
    """The mean step of plain ascent, at a rate so small that the model barely changes."""
    rate, before = 1e-5, model.parameters
    trained = copy.deepcopy(model).fit(
        rows, steps=steps, learning_rate=rate, **TEXTBOOK, **settings
    )
    return {name: (x - before[name]) / (rate * steps) for name, x in trained.parameters.items()}


@pytest.mark.parametrize("sampler", ["pcd", "pt"])
@pytest.mark.parametrize("name", DISCRETE | REAL | COUNTS)
def test_mean_step_is_the_gradient_of_the_exact_likelihood(name, sampler):
    model, machine = create_model_and_oracle(name)
    states = machine.visible.states
    rows = states[
        np.random.default_rng(0).choice(len(states), 6, p=machine.compute_visible_distribution())
    ]
    positive = machine.compute_statistics(rows, np.full(6, 1 / 6))
    negative = machine.compute_statistics(states, machine.compute_visible_distribution())
    variances = model.parameters.keys() - positive.keys()
    actual = measure_gradient(
        model,
        decode_states(model, rows),
        100,
        sampler=sampler,
        frozen=variances,
        n_chains=500,
        n_temperatures=3,
        k=8,
    )
    for parameter, expected in positive.items():
        np.testing.assert_allclose(
            actual[parameter], expected - negative[parameter], atol=0.05, err_msg=parameter
        )


def test_variance_step_is_gradient_of_exact_likelihood():
    model = create_model_and_oracle("gaussian visible")[0]
    rows = np.random.default_rng(0).normal(0, [0.5, 2], (50, 2))

    def compute_likelihood(log_variance):
        with model.edit() as m:
            m.parameters["visible_log_variance"][...] = log_variance
        return model.log_likelihood(rows).value

    at = np.array([-0.5, 0.4])
    expected = [
        (compute_likelihood(at + step) - compute_likelihood(at - step)) / 0.02
        for step in 0.01 * np.eye(2)
    ]
    compute_likelihood(at)
    actual = measure_gradient(model, rows, 100, sampler="pcd", n_chains=1000, k=8)[
        "visible_log_variance"
    ]
    np.testing.assert_allclose(actual, expected, atol=0.05)


@pytest.mark.parametrize("k", [1, 3])
def test_contrastive_divergence_takes_its_negative_phase_k_sweeps_from_the_data(k):
    model, machine = create_model_and_oracle("binary")
    states, start = machine.visible.states, np.eye(16)[[3, 12]].mean(axis=0)
    positive = machine.compute_statistics(states, start)
    negative = machine.compute_statistics(
        states, start @ np.linalg.matrix_power(machine.compute_gibbs_matrix(), k)
    )
    actual = measure_gradient(
        model, np.tile(states[[3, 12]], (500, 1)), 100, sampler="cd", k=k, batch_size=1000
    )
    for parameter, expected in positive.items():
        np.testing.assert_allclose(actual[parameter], expected - negative[parameter], atol=0.012)


@pytest.fixture
def train_against(monkeypatch):
    """Train with given rows as the negative phase, so that a step has no noise in it."""

    def train_model(arrays, data, negative, steps=1, **settings):
        def create_fixed_phase(network, *_):
            return Phase(
                network, [negative, network.hidden.mean(network.compute_field(1, [negative]))]
            )

        monkeypatch.setattr(pcd, "run_gibbs_phase", create_fixed_phase)
        model = rw.RBM.from_arrays(*arrays, device="numpy", seed=0)
        model.fit(
            data, steps=steps, sampler="pcd", **{**TEXTBOOK, "learning_rate": 0.1, **settings}
        )
        return [model.weights, model.visible_bias, model.hidden_bias]

    return train_model


MACHINE = create_model_and_oracle("binary")[1]
DATA, NEGATIVE = (
    create_rows("bernoulli", n, 4, seed).astype(np.float32) for n, seed in ((20, 1), (7, 2))
)


def compute_plain_gradient(arrays=MACHINE.arrays):
    machine = type(MACHINE)(MACHINE.visible, MACHINE.hidden, *arrays)
    data, model = (
        machine.compute_statistics(rows, np.full(len(rows), 1 / len(rows)))
        for rows in (DATA, NEGATIVE)
    )
    return [data[name] - model[name] for name in data]


def assert_step(actual, directions, rate=0.1):
    for after, before, direction in zip(actual, MACHINE.arrays, directions, strict=True):
        np.testing.assert_allclose(after, before + rate * direction, atol=2e-6)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad"])
@pytest.mark.parametrize("gradient", ["plain", "centered", "enhanced"])
def test_flipping_units_commutes_with_learning_unless_the_gradient_is_plain(
    train_against, gradient, optimizer
):
    f, g = np.array([1, 0, 1, 0]), np.array([0, 1, 1])

    def flip_units(weights, b, c):
        s, t = 1 - 2 * f, 1 - 2 * g
        return weights * np.outer(s, t), s * (b + weights @ g), t * (c + f @ weights)

    settings = {"steps": 4, "gradient": gradient, "optimizer": optimizer, "averaging": 0.9}
    flipped_after = flip_units(*train_against(MACHINE.arrays, DATA, NEGATIVE, **settings))
    flipped_before = train_against(
        flip_units(*MACHINE.arrays), abs(DATA - f), abs(NEGATIVE - f).astype(np.float32), **settings
    )
    gap = max(abs(a - b).max() for a, b in zip(flipped_after, flipped_before, strict=True))
    assert gap > 1e-2 if gradient == "plain" else gap < 1e-4


def test_enhanced_gradient_is_a_difference_of_covariances(train_against, monkeypatch):
    monkeypatch.setattr(contrastive, "OFFSET_RATE", 1)
    covariances = [
        np.cov(v, MACHINE.compute_hidden_means(v), rowvar=False, bias=True)[:4, 4:]
        for v in (DATA, NEGATIVE)
    ]
    mu = (DATA.mean(axis=0) + NEGATIVE.mean(axis=0)) / 2
    la = (
        MACHINE.compute_hidden_means(DATA).mean(axis=0)
        + MACHINE.compute_hidden_means(NEGATIVE).mean(axis=0)
    ) / 2
    weights, (_, b, c) = covariances[0] - covariances[1], compute_plain_gradient()
    actual = train_against(MACHINE.arrays, DATA, NEGATIVE, gradient="enhanced")
    assert_step(actual, [weights, b - weights @ la, c - mu @ weights])


def test_penalties_bias_rate_clipping_and_freezing_each_shape_the_step(train_against):
    def take_step(**settings):
        return train_against(MACHINE.arrays, DATA, NEGATIVE, **settings)

    (w, b, c), weights = compute_plain_gradient(), MACHINE.weights
    pull = 2 * (0.1 - MACHINE.compute_hidden_means(DATA).mean(axis=0))
    norm = np.sqrt(sum((g**2).sum() for g in (w, b, c)))
    assert_step(take_step(), [w, b, c])
    assert_step(take_step(l1=0.2, l2=0.3), [w - 0.2 * np.sign(weights) - 0.3 * weights, b, c])
    assert_step(take_step(bias_rate=3), [w, 3 * b, 3 * c])
    assert_step(
        take_step(sparsity_target=0.1, sparsity_cost=2),
        [w + np.outer(DATA.mean(axis=0), pull), b, c + pull],
    )
    assert_step(take_step(max_grad_norm=norm / 4), [w / 4, b / 4, c / 4])
    assert_step(take_step(max_grad_norm=norm * 4), [w, b, c])
    assert_step(take_step(frozen="weights", gradient="centered"), [0 * w, b, c])
    assert_step(
        take_step(frozen=["visible_bias", "hidden_bias"], gradient="centered"), [w, 0 * b, 0 * c]
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad"])
def test_optimizer_follows_its_published_rule_under_decay_and_averaging(train_against, optimizer):
    iterate, average = list(MACHINE.arrays), list(MACHINE.arrays)
    first, second, steps = [0, 0, 0], [0, 0, 0], 30
    for t in range(steps):
        for n, g in enumerate(compute_plain_gradient(iterate)):
            if optimizer == "adam":
                first[n], second[n] = 0.8 * first[n] + 0.2 * g, 0.999 * second[n] + 0.001 * g * g
                direction = (
                    first[n] / (1 - 0.8 ** (t + 1)) / np.sqrt(second[n] / (1 - 0.999 ** (t + 1)))
                )
            else:
                second[n] = second[n] + g * g
                direction = first[n] = 0.8 * first[n] + (
                    g if optimizer == "sgd" else g / np.sqrt(second[n])
                )
            iterate[n] = iterate[n] + 0.01 * (1 - t / steps) * direction
            average[n] = average[n] + max(0.4, 10 / (10 + t)) * (iterate[n] - average[n])
    settings = {
        "optimizer": optimizer,
        "momentum": 0.8,
        "schedule": "decay",
        "averaging": 0.6,
        "learning_rate": 0.01,
    }
    for actual, expected in zip(
        train_against(MACHINE.arrays, DATA, NEGATIVE, steps, **settings), average, strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_dropout_leaves_the_dropped_units_out_of_a_step(dropout):
    weights = np.random.default_rng(0).normal(0, 0.01, (40, 2000)).astype(np.float32)
    model = rw.RBM.from_arrays(weights, np.zeros(40), np.zeros(2000), seed=0)
    model.fit(np.ones((1, 40)), steps=1, dropout=dropout, sampler="cd", **TEXTBOOK)
    assert (model.weights == weights).all(axis=0).mean() == pytest.approx(dropout, abs=0.04)


@pytest.mark.parametrize(("rate", "factor"), [(0.1, 1.01), (0.49, 1.01), (0.51, 0.99)])
def test_adaptive_rate_moves_towards_the_best_likelihood(rate, factor):
    def compute_free_energies(trial):
        return np.full(3, (trial[0] - 0.5) ** 2 + 7 * trial[0]), np.full(5, 7 * trial[0])

    assert adapt_rate(np.array([rate]), compute_free_energies) == pytest.approx(rate * factor)


@pytest.mark.parametrize("width", [3, 30])
def test_unbounded_layers_keep_a_finite_partition_function_even_at_a_high_rate(width):
    model = rw.RBM(8, hidden="relu", seed=0).fit(
        create_rows("gaussian", width=width),
        steps=300,
        learning_rate=0.1,
        n_chains=100,
        averaging=0,
        progress=False,
    )
    scaled = model.weights / np.exp(model.parameters["visible_log_variance"] / 2)[:, None]
    assert 0.5 < np.linalg.norm(scaled, 2) < 1


@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("visible", "hidden", "own", "RB"))]
)
def test_every_unit_type_learns_on_its_defaults(name):
    case = CASES[name]
    x, test = np.split(create_rows(case.data, n=500), [400])
    untrained, trained = (
        case.kind(**case.arguments, seed=0).fit(x, steps=n, progress=False) for n in (0, 1500)
    )
    if trained.has_energy:
        assert (
            trained.log_likelihood(test, steps=300).value
            > untrained.log_likelihood(test, steps=300).value + 0.3
        )
    else:
        assert trained.score_samples(test).mean() > untrained.score_samples(test).mean() + 0.3


def test_numeric_settings_need_no_new_record():
    state = create_model_and_oracle("binary")[0].read_snapshot()

    def get_structure(value, **settings):
        requested = rw.Settings(
            **dict.fromkeys([*NUMERIC_SETTINGS, "learning_rate"], value), **settings
        )
        inputs = TrainingInputs(state, requested, Examples(DATA), Defaults.create_latest())
        objective = ContrastiveObjective(Topology(state.layers), inputs)
        return Learner(objective, objective.settings).structure

    assert get_structure(0.1) == get_structure(0.5, schedule="constant")
