"""A sampler, a unit parameter, a connection and a defaults revision, each added from outside."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.backend import sigmoid, softplus
from rbm_widgets.learning import Defaults
from rbm_widgets.models.loading import load_model
from rbm_widgets.models.runs import fork_run, restore_run, save_run
from rbm_widgets.networks.connections import Connection
from rbm_widgets.sampling.gibbs import load_states
from rbm_widgets.sampling.samplers.base import Sampler, run_gibbs_phase
from rbm_widgets.settings import SAMPLER_TYPES
from rbm_widgets.state import ArrayRole
from rbm_widgets.state.roles import CHAINS
from tests import oracles
from tests.cases import assert_same_parameters, create_rows
from tests.engine.test_deep import compute_finite_differences
from tests.engine.test_learning import measure_gradient
from tests.tools.test_format1 import read_header

X = create_rows("bernoulli", width=5)
VISITS = ArrayRole("visits")


@pytest.fixture(autouse=True)
def _restore_registries():
    registries = SAMPLER_TYPES, Connection.types, Defaults.revisions
    saved = [dict(registry) for registry in registries]
    yield
    for registry, entries in zip(registries, saved, strict=True):
        registry.clear()
        registry.update(entries)


def define_counting_sampler():
    class CountingSampler(Sampler):
        """PCD that also counts how often each hidden unit is on."""

        name = "counting"

        def create_arrays(self, builder, layers, chains):
            super().create_arrays(builder, layers, chains)
            spec = VISITS.create_spec("hidden", (layers[1].axis,))
            builder.declare_array(spec, np.zeros(layers[1].size, np.float32))

        def advance_chains(self, network, data, context):
            chains = load_states(CHAINS, network.layers, context.arrays)
            phase = run_gibbs_phase(network, chains, context)
            context.arrays["visits/hidden"] += phase.samples[1].sum(axis=0, dtype=np.float32)
            return phase


def create_shared_weights_model():
    class SharedConnection(Connection):
        """Each hidden unit has one weight, which all visible units share."""

        kind = "shared"

        @property
        def axes(self):
            return (self.upper.axis,)

        @property
        def matrix(self):
            return np.broadcast_to(self.weights, (self.lower.size, self.upper.size))

        def propagate_up(self, lower):
            return (lower * 1.0).sum(axis=1, keepdims=True) * self.weights

        def propagate_down(self, upper):
            total = (upper * self.weights).sum(axis=1, keepdims=True)
            return np.broadcast_to(total, (len(upper), self.lower.size))

        def compute_statistics(self, lower, upper):
            return ((lower * 1.0).sum(axis=1, keepdims=True) * upper).sum(axis=0)

    model = rw.RBM(3, seed=0, init_scale=1)
    model.architecture = replace(
        model.architecture, hidden=(replace(model.hidden, connection="shared"),)
    )
    return model


class ScaledBernoulli(rw.Unit):
    """A binary unit that is on with probability sigmoid(field + 2 * gain)."""

    states = (0, 1)
    parameters = {"gain": -np.inf}  # noqa: RUF012

    def cumulant(self, field):
        return softplus(field + 2 * self.gain)

    def mean(self, field):
        return sigmoid(field + 2 * self.gain)

    def sample(self, field, noise):
        return noise.uniform(field.shape) < self.mean(field)

    def log_base(self, states):
        return 2 * self.gain * states


def assert_step_is_likelihood_gradient(model):
    expected = compute_finite_differences(
        model, lambda: model.log_likelihood(X, "exact").value, list(model.parameters)
    )
    actual = measure_gradient(model, X, 100, sampler="pcd", n_chains=1000, k=8)
    for name, values in expected.items():
        assert abs(values).max() > 0.02
        np.testing.assert_allclose(actual[name], values, atol=0.012, err_msg=name)


def assert_resumes_from_file(model, path, **settings):
    model.save(path)
    loaded = rw.load(path)
    for each in model, loaded:
        each.fit(X, steps=5, progress=False, **settings)
    assert_same_parameters(loaded, model)
    assert loaded.store.read_state().specs == model.store.read_state().specs


def test_new_sampler_trains_resizes_and_saves_its_array(tmp_path):
    define_counting_sampler()
    model, reference = (
        rw.RBM(3, seed=0).fit(X, steps=10, sampler=sampler, progress=False)
        for sampler in ("counting", "pcd")
    )
    assert_same_parameters(model, reference, tolerance=1e-6)
    visits = model.store.read_state()["visits/hidden"]
    assert (visits > 100).all()

    model.remove_hidden([0])
    np.testing.assert_array_equal(model.store.read_state()["visits/hidden"], visits[1:])
    assert_resumes_from_file(model, tmp_path / "model", sampler="counting")
    assert read_header(tmp_path / "model")[0] == "2"


def test_new_connection_has_exact_likelihood_and_gradient():
    model = create_shared_weights_model().fit(X, steps=0, progress=False)
    matrix = np.tile(model.weights, (5, 1))
    machine = oracles.Machine(
        oracles.BIT**5, oracles.BIT**3, matrix, model.visible_bias, model.hidden_bias
    )
    expected = machine.compute_log_weights(X).mean() - machine.compute_log_partition()
    assert model.log_likelihood(X, "exact").value == pytest.approx(expected, abs=1e-5)
    assert model.log_likelihood(X, "ais", steps=200).value == pytest.approx(expected, abs=0.03)
    assert_step_is_likelihood_gradient(model)


def test_new_connection_trains_live_resizes_and_saves(tmp_path):
    trainer = rw.Trainer(model := create_shared_weights_model(), X)
    trainer.step(5)
    model.add_hidden(2)
    trainer.step(5)
    trainer.export(tmp_path / "figure.png", "understand")
    assert (trainer.status, model.weights.shape) == ("paused", (5,))
    assert model.weights[3:].all()
    assert "needs `model`" in trainer.to_code()
    trainer.close()
    assert_resumes_from_file(model, tmp_path / "model")


def test_unit_parameters_follow_likelihood_gradient_and_save(tmp_path):
    model = rw.RBM(3, ScaledBernoulli(), ScaledBernoulli(), seed=0, init_scale=1)
    model.fit(X, steps=0, progress=False).parameters["hidden_gain"] = [0.3, -0.2, 0.1]
    assert_step_is_likelihood_gradient(model)
    assert_resumes_from_file(model, tmp_path / "model")


def test_unit_parameters_in_the_base_measure_enter_exact_scores():
    machine = oracles.create_random_machine(oracles.BIT**5, oracles.BIT**6)
    gain, (weights, visible_bias, hidden_bias) = np.linspace(-1, 1, 5), machine.arrays
    model = rw.RBM.from_arrays(weights, visible_bias - 2 * gain, hidden_bias, ScaledBernoulli())
    model.parameters["visible_gain"] = gain
    assert model.log_partition().value == pytest.approx(machine.compute_log_partition(), abs=1e-5)
    expected = rw.RBM.from_arrays(*machine.arrays).pseudo_likelihood(X)
    np.testing.assert_allclose(model.pseudo_likelihood(X), expected, atol=1e-5)


def test_discrete_unit_with_base_measure_samples_at_a_temperature():
    model = rw.RBM.from_arrays([[0.0]], [0.5], [0.0], ScaledBernoulli(), seed=0)
    model.parameters["visible_gain"] = [1.5]
    frequency = model.sample(20_000, steps=4, temperature=4).mean()
    assert frequency == pytest.approx(1 / (1 + np.exp(-3.5 / 4)), abs=0.015)


def test_unit_parameter_stays_within_its_bound_in_every_model():
    class Bounded(ScaledBernoulli):
        parameters = {"gain": 0.25}  # noqa: RUF012

        def cumulant(self, field):
            return super().cumulant(field) + 0 * np.sqrt(self.gain - 0.25)

    model = rw.RBM(3, hidden=Bounded(), seed=0).fit(X, steps=20, progress=False)
    assert 0.25 <= model.parameters["hidden_gain"].min() < 0.5
    autoencoder = rw.Autoencoder([2], visible=Bounded(), seed=0).fit(X, steps=2, progress=False)
    assert np.isfinite(autoencoder.reconstruct(X)).all()


def test_unknown_connection_and_shared_unit_edits_are_rejected():
    model = create_shared_weights_model()

    class Uniform(Connection.types["shared"]):
        kind, axes = "uniform", (3,)

    def connect_model(kind):
        hidden = replace(model.hidden, connection=kind)
        model.architecture = replace(model.architecture, hidden=(hidden,))
        return model.fit(X, steps=1, progress=False)

    with pytest.raises(ValueError, match=r"connection must be .*'unifrom'"):
        connect_model("unifrom")
    for edit in connect_model("uniform").remove_hidden, model.silence_hidden:
        with pytest.raises(ValueError, match="share the weights"):
            edit([0])


def create_live_run(model):
    return model.new_run(X, None, None, None, rw.Settings(), live=True)


def test_saved_run_keeps_its_defaults_after_a_new_revision(tmp_path):
    run = create_live_run(model := rw.RBM(3, seed=0))
    run.train_steps(5)
    save_run(model, run, tmp_path / "old")

    class Revised(Defaults):
        revision = max(Defaults.revisions) + 1
        MAX_L2 = 0.5

    new_run = create_live_run(new_model := rw.RBM(3, seed=0))
    save_run(new_model, new_run, tmp_path / "new")
    for name, expected in ("old", run.session.settings.l2), ("new", 0.5):
        assert restore_run(*load_model(tmp_path / name), X).session.settings.l2 == expected


def test_run_forks_saves_and_resumes_without_a_widget(tmp_path):
    run = create_live_run(model := rw.RBM(3, seed=0))
    run.train_steps(7)
    before = copy.deepcopy(model)
    save_run(model, run, tmp_path / "run")
    loaded, record = load_model(tmp_path / "run")
    copies = fork_run(model, run, {}), (loaded, restore_run(loaded, record, X))
    run.train_steps(9)
    assert abs(model.weights - before.weights).max() > 0
    for other_model, other_run in copies:
        other_run.train_steps(9)
        assert_same_parameters(other_model, model)
