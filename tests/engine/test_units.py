import numpy as np
import pytest
from scipy import integrate, special, stats

import rbm_widgets as rw
from rbm_widgets.backend import REFERENCE, Noise, create_key
from rbm_widgets.units import Block, Layer
from tests import oracles
from tests.cases import Ternary

DISCRETE = {
    "bernoulli": (rw.Bernoulli(), oracles.BIT**2),
    "spin": (rw.Spin(), oracles.SPIN**2),
    "own": (Ternary(), oracles.TERNARY**2),
    "categorical": (rw.Categorical(3), oracles.ONE_OF_THREE**2),
    "lone nodes": (rw.Tree(0), oracles.BIT**3),
    "trees": (rw.Tree(2), oracles.create_tree_space(2) ** 2),
    "deep tree": (rw.Tree(3), oracles.create_tree_space(3)),
    "counts": (rw.Counts(), oracles.create_document_space(4, 5)),
}
REAL = {
    "gaussian": (rw.Gaussian(), oracles.NORMAL),
    "relu": (rw.Relu(), oracles.HALF_NORMAL),
    "continuous": (rw.Continuous(), oracles.UNIT_INTERVAL),
}


def evaluate_method(backend, unit, method, field, like=None):
    """A method of a one-block layer, through a recorded step."""
    like = np.zeros_like(field) if like is None else np.broadcast_to(like, field.shape)
    plain = Layer("visible", (Block(unit.bound(parameters={}), field.shape[1]),)).sized_for(like)

    def run_step(arrays):
        layer, noise = plain.given(arrays["like"]), Noise(arrays["key"], arrays["step"])
        arrays["out"][...] = getattr(layer, method)(
            arrays["field"], *[noise] * (method == "sample")
        )

    out = np.zeros(len(field) if method == "cumulant" else field.shape)
    arrays = backend.upload_arrays(
        {"field": field, "like": like, "out": out, "key": create_key(0), "step": np.zeros(1, int)}
    )
    backend.record_step(run_step, arrays)(1)
    return backend.read_array(arrays["out"])


@pytest.mark.parametrize("name", DISCRETE | REAL)
def test_cumulant_and_mean_match_enumeration_or_quadrature(backend, name):
    unit, space = (DISCRETE | REAL)[name]
    fields = (
        np.random.default_rng(0).normal(size=(40, space.states.shape[1]))
        * np.geomspace(1e-3, 2, 40)[:, None]
    )
    log_weights = fields @ space.states.T + space.log_mass
    expected = {
        "cumulant": special.logsumexp(log_weights, axis=1),
        "mean": special.softmax(log_weights, axis=1) @ space.states,
    }
    for method, values in expected.items():
        for each, tolerance in (REFERENCE, 1e-7), (backend, 2e-5):
            np.testing.assert_allclose(
                evaluate_method(each, unit, method, fields, space.states[0]), values, atol=tolerance
            )


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_draws_follow_the_exact_distribution(backend, name):
    unit, space = DISCRETE[name]
    field = np.random.default_rng(1).normal(size=space.states.shape[1])
    draws = evaluate_method(backend, unit, "sample", np.tile(field, (20_000, 1)), space.states[0])
    assert (
        oracles.compute_p_value(
            draws, space, special.softmax(space.states @ field + space.log_mass)
        )
        > 1e-4
    )


@pytest.mark.parametrize("field", [-40.0, -8.5, -7.5, -1.0, 0.0, 0.01, 3.0, 30.0])
@pytest.mark.parametrize("name", REAL)
def test_real_draws_and_means_follow_the_exact_distribution(backend, name, field):
    distribution = {
        "gaussian": stats.norm(field),
        "relu": stats.truncnorm(-field, np.inf, field),
        "continuous": stats.truncexpon(abs(field), scale=1 / abs(field))
        if field
        else stats.uniform(),
    }[name]
    fields = np.full((20_000, 1), field)
    draws, means = (
        evaluate_method(backend, REAL[name][0], method, fields)[:, 0]
        for method in ("sample", "mean")
    )
    if name == "continuous" and field > 0:
        draws, means = 1 - draws, 1 - means
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-4
    assert means[0] == pytest.approx(distribution.mean(), rel=3e-4, abs=1e-6)


@pytest.mark.parametrize("field", [-3.0, 0.0, 2.0])
def test_noisy_relu_is_a_clipped_normal_with_that_mean(backend, field):
    normal = stats.norm(field, special.expit(field) ** 0.5)
    draws, means = (
        evaluate_method(backend, rw.NoisyRelu(), m, np.full((40_000, 1), field))
        for m in ("sample", "mean")
    )
    assert means[0, 0] == pytest.approx(
        integrate.quad(lambda s: s * normal.pdf(s), 0, 20)[0], abs=1e-5
    )
    assert draws.mean() == pytest.approx(means[0, 0], abs=0.02)
    assert (draws == 0).mean() == pytest.approx(normal.cdf(0), abs=0.01)


@pytest.mark.parametrize("name", DISCRETE | REAL)
def test_extreme_fields_give_finite_results(backend, name):
    unit, space = (DISCRETE | REAL)[name]
    fields = np.random.default_rng(0).choice([-1e4, -100, 100, 1e4], (30, space.states.shape[1]))
    for method in "cumulant", "mean", "sample":
        assert np.isfinite(evaluate_method(backend, unit, method, fields, space.states[0])).all()


def test_each_document_keeps_its_own_length(backend):
    like = np.zeros((5, 30))
    like[:, 0] = lengths = [0, 1, 2, 64, 3000]
    draws = evaluate_method(
        backend, rw.Counts(), "sample", np.random.default_rng(0).normal(0, 3, like.shape), like
    )
    assert draws.sum(axis=1).tolist() == lengths
    assert draws.min() == 0


def test_tree_matches_values_worked_by_hand():
    field = np.array([[1, -1, 0.5]])
    assert rw.Tree(1).cumulant(field)[0, 0] == pytest.approx(1.8511288878)
    assert rw.Tree(1).mean(field)[0] == pytest.approx([0.58399246, 0.15705976, 0.25894777])
