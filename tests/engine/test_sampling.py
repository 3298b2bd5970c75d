import numpy as np
import pytest
from scipy import special

import rbm_widgets as rw
from rbm_widgets.backend import Noise, create_key
from rbm_widgets.networks import Network
from rbm_widgets.sampling.gibbs import create_gibbs_draw, run_sweep
from rbm_widgets.units import Block, Layer
from tests import oracles
from tests.engine.machines import (
    COUNTS,
    DISCRETE,
    REAL,
    create_model_and_oracle,
    decode_states,
    encode_data,
)

SAMPLERS = "gibbs", "anneal", "pt"


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", DISCRETE | COUNTS)
def test_sampler_reaches_the_exact_distribution(name, sampler):
    model, machine = create_model_and_oracle(name)
    draws = model.sample(
        4000, decode_states(model, machine.visible.states[:1]), steps=60, sampler=sampler
    )
    assert (
        oracles.compute_p_value(
            encode_data(model, draws), machine.visible, machine.compute_visible_distribution()
        )
        > 1e-4
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", REAL)
def test_real_valued_samples_have_the_exact_moments(name, sampler):
    model, machine = create_model_and_oracle(name)
    draws = model.sample(4000, steps=60, sampler=sampler)
    states = machine.visible.states
    distribution = machine.compute_visible_distribution()
    for moment in lambda v: v, lambda v: v**2, lambda v: v[:, :1] * v[:, 1:]:
        error = moment(draws).std(axis=0) / np.sqrt(len(draws))
        assert (abs(moment(draws).mean(axis=0) - distribution @ moment(states)) < 4 * error).all()


def test_tempering_crosses_a_barrier_that_gibbs_cannot():
    machine = oracles.Machine(
        oracles.SPIN**4, oracles.SPIN**4, np.full((4, 4), 1.5), np.full(4, 0.1), np.zeros(4)
    )
    model = rw.RBM.from_arrays(*machine.arrays, "spin", "spin", seed=0)
    stuck, mixed = (model.sample(2000, -np.ones(4), steps=400, sampler=s) for s in ("gibbs", "pt"))
    assert (stuck[:, 0] > 0).mean() < 0.02
    assert (
        oracles.compute_p_value(mixed, machine.visible, machine.compute_visible_distribution())
        > 1e-4
    )


def test_one_sweep_follows_the_exact_transition_matrix():
    model, machine = create_model_and_oracle("binary")
    draws = model.sample(6000, machine.visible.states[5], steps=1)
    assert oracles.compute_p_value(draws, machine.visible, machine.compute_gibbs_matrix()[5]) > 1e-4


@pytest.mark.parametrize("temperature", [0.7, 3.0])
@pytest.mark.parametrize("name", ["binary", "gaussian hidden", "relu hidden"])
def test_temperature_divides_the_whole_energy(name, temperature):
    model, machine = create_model_and_oracle(name)
    quadratic = -(machine.hidden.states**2).sum(axis=1) / 2 if name != "binary" else 0
    measure = machine.hidden.log_mass - quadratic
    distribution = special.softmax(
        (machine.compute_log_joint() - measure) / temperature + measure
    ).sum(axis=1)
    assert (
        oracles.compute_p_value(
            model.sample(4000, steps=200, temperature=temperature), machine.visible, distribution
        )
        > 1e-4
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_clamped_samples_follow_the_conditional_distribution(sampler):
    model, machine = create_model_and_oracle("binary")
    agrees = (machine.visible.states[:, [0, 2]] == [1, 0]).all(axis=1)
    draws = model.sample(4000, given={0: 1, 2: 0}, steps=60, sampler=sampler)
    assert (
        oracles.compute_p_value(
            draws, machine.visible, machine.compute_visible_distribution() * agrees
        )
        > 1e-4
    )


def test_imputed_values_are_the_conditional_expectation_or_draws():
    model, machine = create_model_and_oracle("binary")
    x = np.array([[1, np.nan, 0, np.nan], [0, 1, 1, 0]])
    distribution = machine.compute_visible_distribution() * (
        machine.visible.states[:, [0, 2]] == [1, 0]
    ).all(axis=1)
    expected = [distribution @ machine.visible.states / distribution.sum(), x[1]]
    np.testing.assert_allclose(model.impute(x, steps=3000), expected, atol=0.015)
    draws = np.array(model.impute(x, draws=2000, steps=60))
    assert oracles.compute_p_value(draws[:, 0], machine.visible, distribution) > 1e-4
    assert (draws[:, 1] == x[1]).all()
    assert np.isnan(x).sum() == 2


def test_means_are_returned_only_on_request():
    model, machine = create_model_and_oracle("binary")
    assert set(np.unique(model.sample(50))) == {0, 1}
    means = model.sample(4000, steps=60, means=True)
    assert 0 < means.min() < means.max() < 1
    np.testing.assert_allclose(
        means.mean(axis=0),
        machine.compute_visible_distribution() @ machine.visible.states,
        atol=0.02,
    )


def test_calls_differ_and_the_sequence_repeats():
    first, second = (
        [model.sample(30, steps=5) for _ in range(2)]
        for model, _ in (create_model_and_oracle("binary"), create_model_and_oracle("binary"))
    )
    assert not np.array_equal(*first)
    np.testing.assert_array_equal(first, second)
    model = create_model_and_oracle("binary")[0]
    np.testing.assert_array_equal(
        model.sample(30, steps=5, seed=3), model.sample(30, steps=5, seed=3)
    )


def test_block_gibbs_keeps_the_distribution_of_a_network_of_three_layers():
    rng, space = np.random.default_rng(0), oracles.BIT**6
    weights, biases = rng.normal(size=(2, 2, 2)), rng.normal(size=(3, 2))
    names = "visible", "hidden_1", "hidden_2"
    layers = tuple(Layer(name, (Block(rw.Bernoulli(), 2),)) for name in names)
    arrays = {"weights_1": weights[0], "weights_2": weights[1]}
    arrays |= {f"{name}_bias": bias for name, bias in zip(names, biases, strict=True)}
    network = Network.from_arrays(layers, arrays)
    (a, b, c) = np.split(space.states, 3, axis=1)
    distribution = special.softmax(
        ((a @ weights[0] + c @ weights[1].T) * b).sum(axis=1) + space.states @ biases.ravel()
    )
    states = np.split(space.states[rng.choice(64, 20_000, p=distribution)], 3, axis=1)
    for step in range(3):
        run_sweep(
            network, states, create_gibbs_draw(network, Noise(create_key(0), np.array([step])))
        )
    assert oracles.compute_p_value(np.hstack(states), space, distribution) > 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"n": 10**12}, "n must be"),
        ({"temperature": 0}, "temperature must be"),
        ({"sampler": "pt", "temperature": 2}, "temperature 1"),
        ({"sampler": "gibs"}, 'mean "gibbs"'),
        ({"start": np.zeros((2, 4))}, "one row, or 5"),
        ({"given": {7: 1}}, "column 7"),
    ],
)
def test_invalid_option_error_names_the_option(options, message):
    with pytest.raises(ValueError, match=message):
        create_model_and_oracle("binary")[0].sample(**{"n": 5, **options})
