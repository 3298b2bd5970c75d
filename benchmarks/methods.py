"""The cases of the speed benchmark for the methods of trained models and estimators."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import rbm_widgets as rw
from rbm_widgets import estimators

from . import method_peers, peers
from .common import TEXTBOOK, fit_model
from .peers import create_loop
from .variety import create_contenders, create_ratings_log

BRIEFLY = {"steps": 100, "progress": False}
rng = np.random.default_rng(0)


def create_call_contenders(*calls: Callable) -> tuple[Callable, ...]:
    """Contenders that each call a function a given number of times."""
    return tuple(partial(peers.repeat_step, call) for call in calls)


def create_forward_pass(model: object, rows: torch.Tensor, last: Callable) -> Callable:
    """A pass through a feed-forward model with logistic hidden layers."""
    layers = [peers.Machine(w, b, b) for w, b in zip(model.weights, model.biases, strict=True)]
    return lambda: last(method_peers.run_forward(layers, rows))


def benchmark_methods(x: np.ndarray) -> None:
    arrays = fit_model(x, 500, 6000, k=1, **TEXTBOOK).parameters.values()
    model, machine = rw.RBM.from_arrays(*arrays, device="cpu"), peers.Machine(*arrays)
    start, many, rows = x[:100], x[:8000], torch.from_numpy(x[:8000])
    hidden, holed = model.transform(many), np.where(np.arange(784) < 392, x[:1000], np.nan)

    def run_annealing(steps: int) -> None:
        """Both passes, the burn-in and the pilot run take 2.2 sweeps for each of `steps`."""
        model.log_partition("ais", steps=round(steps / 2.2), runs=100)

    def compute_free_energy() -> object:
        return -(rows @ machine.b + torch.nn.functional.softplus(machine.propagate_up(rows)).sum(1))

    calls = {
        "transform": (many, lambda: machine.propagate_up(rows).sigmoid_()),
        "inverse_transform": (
            hidden,
            lambda: machine.propagate_down(torch.from_numpy(hidden)).sigmoid_(),
        ),
        "reconstruct": (
            many,
            lambda: machine.propagate_down(machine.propagate_up(rows).sigmoid_()).sigmoid_(),
        ),
        "free_energy": (many, compute_free_energy),
        "pseudo_likelihood": (
            x[:200],
            lambda: method_peers.compute_pseudo_likelihood(machine, rows[:200]),
        ),
    }
    cases = {
        "`sample`, a Gibbs sweep of 100 chains": (
            lambda n: model.sample(100, start, n),
            create_loop(peers.create_gibbs_step, machine, start),
        ),
        "`sample`, a tempered sweep of 10 x 100": (
            lambda n: model.sample(100, start, n, sampler="pt"),
            create_loop(peers.create_ladder_step, machine, start, 10),
        ),
        "`log_partition`, an annealed sweep of 100": (
            run_annealing,
            lambda n: create_loop(peers.create_annealing_step, machine, start, n)(n),
        ),
        "`impute`, a clamped sweep of 1,000 rows": (
            lambda n: model.impute(holed, draws=1, steps=max(n, 4)),
            create_loop(method_peers.create_imputation_step, machine, torch.from_numpy(holed)),
        ),
        "`transform` of 100 rows": create_call_contenders(
            partial(model.transform, start), lambda: machine.propagate_up(rows[:100]).sigmoid_()
        ),
        **{
            f"`{name}` of {len(some):,} rows": create_call_contenders(
                partial(getattr(model, name), some), call
            )
            for name, (some, call) in calls.items()
        },
    }
    create_contenders("ms, on a trained 784 x 500", cases)


def benchmark_predictions(x: np.ndarray) -> None:
    """The estimators wrap the models that are timed beside them."""
    y, rows = rng.integers(10, size=8000), torch.from_numpy(x := x[:8000])
    rbm = fit_model(x, 500, 2000, k=1, **TEXTBOOK)
    machine = peers.Machine(*rbm.parameters.values())
    classifier = rw.Classifier(rbm, seed=0).fit(x, y, **BRIEFLY)
    regressor = rw.Regressor(rbm, seed=0).fit(x, y, **BRIEFLY)
    labelled = rw.ClassRBM(500, seed=0, device="cpu").fit(x, y, **BRIEFLY)
    u, d = torch.tensor(labelled.label_weights.T.copy()), torch.tensor(labelled.label_bias)

    transformer = estimators.BoltzmannTransformer.from_model(rbm)
    drop_in = estimators.BernoulliRBM.from_model(rbm)
    calls = {
        "`Classifier.predict`": (
            classifier.predict,
            create_forward_pass(classifier, rows, partial(torch.argmax, dim=1)),
        ),
        "`BoltzmannClassifier.predict_proba`": (
            estimators.BoltzmannClassifier.from_model(classifier).predict_proba,
            create_forward_pass(classifier, rows, partial(torch.softmax, dim=1)),
        ),
        "`BoltzmannRegressor.predict`": (
            estimators.BoltzmannRegressor.from_model(regressor).predict,
            create_forward_pass(regressor, rows, torch.ravel),
        ),
        "`ClassRBM.predict_proba`": (
            labelled.predict_proba,
            lambda: method_peers.compute_class_probabilities(machine, u, d, rows),
        ),
        "`BoltzmannTransformer.transform`": (
            transformer.transform,
            lambda: machine.propagate_up(rows).sigmoid_(),
        ),
        "`BernoulliRBM.transform`": (
            drop_in.transform,
            lambda: machine.propagate_up(rows).sigmoid_(),
        ),
    }
    cases = {
        name: create_call_contenders(partial(ours, x), peer) for name, (ours, peer) in calls.items()
    }
    create_contenders("ms for 8,000 rows, with 500 hidden units", cases)


def benchmark_others(x: np.ndarray) -> None:
    rows, on_cpu = torch.from_numpy(x := x[:8000]), {"seed": 0, "device": "cpu"}
    small = rw.RBM(16, **on_cpu).fit(x, **BRIEFLY)
    dbm = rw.DBM([500, 1000], **on_cpu).fit(x, **BRIEFLY)
    lower, upper = (peers.Machine(dbm.weights[n], *dbm.biases[n : n + 2]) for n in (0, 1))
    coder = rw.Autoencoder([500, 30], hidden="bernoulli", **on_cpu).fit(x, **BRIEFLY)
    general = rw.BoltzmannMachine(0, **on_cpu).fit(x[:, 360:424], **BRIEFLY)
    couplings, bias = torch.tensor(general.visible_couplings), torch.tensor(general.visible_bias)
    v = rows[:, 360:424].contiguous()
    recommender = rw.Recommender(16, seed=0).fit(log := create_ratings_log(), **BRIEFLY)
    tastes, pairs = method_peers.TorchRecommender(log, 16), torch.from_numpy(log.T[:2].copy())
    machine = peers.Machine(*small.parameters.values())

    cases = {
        "exact `log_likelihood` of `RBM(16)`, 8,000 rows": create_call_contenders(
            lambda: small.log_likelihood(x, "exact"),
            lambda: method_peers.compute_exact_log_likelihood(machine, rows),
        ),
        "`DBM.transform` of 1,000 rows, 30 sweeps": create_call_contenders(
            lambda: dbm.transform(x[:1000]),
            lambda: method_peers.run_mean_field(lower, upper, rows[:1000], 30),
        ),
        "`Autoencoder.reconstruct` of 8,000 rows": create_call_contenders(
            lambda: coder.reconstruct(x), create_forward_pass(coder, rows, torch.sigmoid_)
        ),
        "`energy` of 8,000 rows of 64 units": create_call_contenders(
            partial(general.energy, v.numpy()),
            lambda: torch.addmm(bias, v, couplings, alpha=0.5).mul_(v).sum(1).neg_(),
        ),
        "`anneal`, 1,000 sweeps of 100 chains of 64 units": create_call_contenders(
            general.anneal,
            partial(create_loop(method_peers.create_cooling_step, couplings, bias, 100), 1000),
        ),
        "`Recommender.predict` of 100,000 pairs": create_call_contenders(
            partial(recommender.predict, log[:, :2]), lambda: tastes.predict(*pairs)
        ),
        "`recommend`, among 10,000 items": create_call_contenders(
            partial(recommender.recommend, log[0, 0]), partial(tastes.recommend, log[0, 0])
        ),
    }
    create_contenders("ms", cases)
