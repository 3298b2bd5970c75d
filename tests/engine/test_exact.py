"""Exact gradients and L-BFGS, against finite differences of enumerated likelihoods."""

import copy
import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import rbm_widgets as rw
from tests.cases import create_rows
from tests.engine.machines import COUNTS, DISCRETE, REAL, create_model_and_oracle, decode_states
from tests.engine.test_learning import TEXTBOOK

LISTABLE = [x for x in DISCRETE | REAL | COUNTS if x not in ("continuous", "both unbounded")]
BITS = np.array(list(itertools.product((0.0, 1.0), repeat=5)))


def measure_step(model, rows, **settings):
    """One step of plain ascent at a rate of 1, on all rows and with the automatic sampler."""
    trained = copy.deepcopy(model).fit(rows, steps=1, learning_rate=1, **TEXTBOOK, **settings)
    return {name: x - model.parameters[name] for name, x in trained.parameters.items()}


def resolve_settings(model, x, **settings):
    run = model.new_run(x, None, None, None, rw.Settings().with_changes(settings), live=False)
    run.close()
    return run.session.settings


def hide_values(rows, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < 0.3, np.nan, rows)


@pytest.mark.parametrize("name", LISTABLE)
def test_default_step_is_the_exact_gradient(name):
    model, machine = create_model_and_oracle(name)
    states, distribution = machine.visible.states, machine.compute_visible_distribution()
    rows = states[np.random.default_rng(0).choice(len(states), 6, p=distribution)]
    positive = machine.compute_statistics(rows, np.full(6, 1 / 6))
    negative = machine.compute_statistics(states, distribution)
    actual = measure_step(model, decode_states(model, rows))
    for parameter, expected in positive.items():
        np.testing.assert_allclose(
            actual[parameter], expected - negative[parameter], atol=2e-3, err_msg=parameter
        )


def compute_general_likelihood(parameters, rows):
    """Of three visible bits and two hidden ones, with missing values summed out."""
    v, h, p = BITS[:, :3], BITS[:, 3:], {name: x.astype(float) for name, x in parameters.items()}
    logs = v @ p["visible_bias"] + h @ p["hidden_bias"] + (v @ p["weights"] * h).sum(axis=1)
    logs += (v @ p["visible_couplings"] * v).sum(axis=1) / 2
    logs += (h @ p["hidden_couplings"] * h).sum(axis=1) / 2
    matches = ((rows[:, None] == v) | np.isnan(rows[:, None])).all(axis=2)
    return (logsumexp(np.where(matches, logs, -np.inf), axis=1) - logsumexp(logs)).mean()


def compute_gaussian_likelihood(parameters, rows):
    """A mixture with a component for each of four hidden states."""
    h, p = BITS[:4, 3:], {name: x.astype(float) for name, x in parameters.items()}
    means, variances = p["visible_bias"] + h @ p["weights"].T, np.exp(p["visible_log_variance"])
    logs = h @ p["hidden_bias"] + (means**2 / variances).sum(axis=1) / 2
    terms = -((rows[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances)) / 2
    return (logsumexp(logs + np.nansum(terms, axis=2), axis=1) - logsumexp(logs)).mean()


def differentiate_likelihood(compute_likelihood, parameters, rows, name):
    gradient = np.zeros(parameters[name].shape)
    for index in np.ndindex(gradient.shape):
        step = np.zeros(gradient.shape)
        step[index] = 1e-5
        if "couplings" in name:
            step = (step + step.T) * (index[0] != index[1])
        above, below = ({**parameters, name: parameters[name] + x} for x in (step, -step))
        gradient[index] = (compute_likelihood(above, rows) - compute_likelihood(below, rows)) / 2e-5
    return gradient


def create_general_machine():
    rng = np.random.default_rng(0)
    upper = [np.triu(rng.normal(size=(n, n)), 1) for n in (3, 2)]
    arrays = rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=2)
    model = rw.BoltzmannMachine.from_arrays(*arrays, *(x + x.T for x in upper), seed=0)
    return model, create_rows("bernoulli", 40, 3).astype(float), compute_general_likelihood


def create_gaussian_machine():
    rng = np.random.default_rng(0)
    model = rw.RBM.from_arrays(*(rng.normal(size=n) for n in ((3, 2), 3, 2)), "gaussian", seed=0)
    model.visible_log_variance = [-0.5, 0, 0.4]
    return model, create_rows("gaussian", 40, 3), compute_gaussian_likelihood


@pytest.mark.parametrize("has_missing_values", [False, True])
@pytest.mark.parametrize("create", [create_general_machine, create_gaussian_machine])
def test_gradient_is_exact_with_couplings_variances_and_missing_values(create, has_missing_values):
    model, rows, compute_likelihood = create()
    rows = hide_values(rows) if has_missing_values else rows
    for name, actual in measure_step(model, rows).items():
        expected = differentiate_likelihood(compute_likelihood, model.parameters, rows, name)
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("create", [create_general_machine, create_gaussian_machine])
def test_lbfgs_reaches_a_stationary_point_of_the_penalized_likelihood(create):
    model, rows, compute_likelihood = create()
    model.fit(rows := hide_values(rows), steps=8, optimizer="lbfgs", l2=0.05, progress=False)
    for name, values in model.parameters.items():
        gradient = differentiate_likelihood(compute_likelihood, model.parameters, rows, name)
        np.testing.assert_allclose(gradient, 0.05 * values * (values.ndim == 2), atol=5e-3)


@pytest.mark.parametrize("settings", [{"steps": 3000}, {"steps": 6, "optimizer": "lbfgs"}])
def test_sample_weights_become_the_models_probabilities(settings):
    rows, weights = BITS[:4, 3:], np.array([0.5, 0.1, 0.15, 0.25])
    model = rw.BoltzmannMachine(0, seed=0)
    model.fit(rows, sample_weight=weights, l2=0, progress=False, **settings)
    np.testing.assert_allclose(np.exp(model.log_likelihood(rows).per_row), weights, atol=0.01)


@pytest.mark.parametrize(
    ("model", "width", "settings", "expected"),
    [
        (rw.RBM(12), 800, {}, ("exact", "adam")),
        (rw.RBM(12), 800, {"patience": 8}, ("exact", "lbfgs")),
        (rw.RBM(12), 800, {"patience": 8, "learning_rate": 0.01}, ("exact", "adam")),
        (rw.RBM(13), 800, {}, ("pt", "adam")),
        (rw.RBM(200), 9, {"patience": 8}, ("exact", "adam")),
        (rw.RBForest(3, 2), 50, {}, ("exact", "adam")),
        (rw.RBM(4), 9, {"k": 5}, ("pt", "adam")),
        (rw.RBM(4), 9, {"dropout": 0.1}, ("pcd", "adam")),
        (rw.RBM(16), 20, {"optimizer": "lbfgs"}, ("exact", "lbfgs")),
    ],
)
def test_automatic_method_is_exact_where_that_is_cheap(model, width, settings, expected):
    resolved = resolve_settings(model, create_rows("bernoulli", width=width), **settings)
    assert (resolved.sampler, resolved.optimizer) == expected


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (rw.RBM(40), {"optimizer": "lbfgs"}, r"at most 2\^27 terms.*2\^46"),
        (rw.RBM(4, "gaussian", "relu"), {"sampler": "exact"}, "cannot be listed"),
        (rw.RBM(4), {"sampler": "exact", "dropout": 0.5}, "dropout=0.5"),
        (rw.RBM(4), {"optimizer": "lbfgs", "sparsity_target": 0}, "sparsity_target=None"),
        (rw.RBM(4, "counts"), {"sampler": "ptt"}, "word counts"),
    ],
)
def test_unsupported_method_error_names_the_cause(model, settings, message):
    with pytest.raises(ValueError, match=message):
        model.fit(create_rows("bernoulli", width=40).astype(int), steps=1, **settings)
