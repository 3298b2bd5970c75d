"""CPU speed beside lean PyTorch loops and three libraries, at equal work and on all cores."""

import copy
import itertools
import logging
from functools import partial

import numpy as np
import torch
from learnergy.models.bernoulli import RBM as LearnergyRBM
from sklearn.neural_network import BernoulliRBM

import rbm_widgets as rw

from . import peers
from .common import (
    ADAM,
    RATE,
    TEXTBOOK,
    collect_parts,
    compare_cases,
    fit_model,
    load_binary_digits,
    parse_options,
)
from .methods import benchmark_methods, benchmark_others, benchmark_predictions
from .peers import create_loop
from .variety import benchmark_models

LIBRARIES = "scikit-learn", "rbms", "learnergy"
rng = np.random.default_rng(0)


def split_into_epochs(x: np.ndarray, batch: int, steps: int) -> tuple[np.ndarray, int]:
    """Rows, and passes over them, that come to a given number of steps."""
    epochs = -(-steps // (len(x) // batch))
    return x[: steps // epochs * batch], epochs


def create_plain_contenders(
    x: np.ndarray, n_hidden: int, batch: int, k: int = 1, libraries: int = 0
) -> dict:
    """`libraries` is how many of `LIBRARIES` to include."""
    rows = torch.from_numpy(x)

    def run_sklearn(steps: int, kind: type = BernoulliRBM) -> None:
        some, epochs = split_into_epochs(x, batch, steps)
        kind(n_hidden, learning_rate=RATE, batch_size=batch, n_iter=epochs, random_state=0).fit(
            some
        )

    def run_learnergy(steps: int) -> None:
        some, epochs = split_into_epochs(rows, batch, steps)
        data = torch.utils.data.TensorDataset(some, torch.zeros(len(some)))
        LearnergyRBM(x.shape[1], n_hidden, k, RATE).fit(data, batch, epochs)

    def run_rbms(steps: int) -> None:
        machine = peers.create_machine(x, n_hidden)
        peers.repeat_step(
            peers.create_rbms_step(machine, rows, batch, k, RATE, centred=False), steps
        )

    runs = list(zip(LIBRARIES, (run_sklearn, run_rbms, run_learnergy), strict=True))[:libraries]
    return {
        "ours": partial(fit_model, x, n_hidden, batch_size=batch, k=k, **TEXTBOOK),
        "PyTorch": lambda n: create_loop(
            peers.create_sgd_step, peers.create_machine(x, n_hidden), rows, batch, k, RATE
        )(n),
        **{name: run for name, run in runs if name != "rbms" or peers.CAN_RUN_RBMS},
    }


def create_adam_contenders(x: np.ndarray, n_hidden: int) -> dict:
    def run_torch(steps: int) -> None:
        numbers = (ADAM[name] for name in ("learning_rate", "l2", "averaging"))
        machine = peers.create_machine(x, n_hidden)
        peers.repeat_step(
            peers.create_centered_adam_step(machine, torch.from_numpy(x), 100, *numbers), steps
        )

    return {"ours": partial(fit_model, x, n_hidden, k=1, **ADAM), "PyTorch": run_torch}


def create_bits(n: int, width: int, density: float) -> np.ndarray:
    return (rng.random((n, width)) < density).astype(np.float32)


def benchmark_headline(x: np.ndarray) -> None:
    small = np.ascontiguousarray(x.reshape(-1, 28, 28)[:, 3:27:3, 3:27:3]).reshape(-1, 64)
    cases = {
        "784 x 500, batch 100, SGD": create_plain_contenders(x, 500, 100, libraries=3),
        "784 x 500, batch 100, centred Adam, averaging": create_adam_contenders(x, 500),
        "64 x 32, batch 100, SGD": create_plain_contenders(small, 32, 100, libraries=3),
    }
    compare_cases("ms a step of PCD-1, through `fit`", cases, ("PyTorch", *LIBRARIES), seconds=4)


def benchmark_shapes(x: np.ndarray) -> None:
    x = x[:10_000]
    cases = {
        "784 x 500, batch 1": create_plain_contenders(x, 500, 1, libraries=1),
        "784 x 500, batch 10": create_plain_contenders(x, 500, 10, libraries=1),
        "784 x 500, batch 1,000": create_plain_contenders(x, 500, 1000),
        "784 x 500, PCD-10": create_plain_contenders(x, 500, 100, k=10),
        "784 x 5,000": create_plain_contenders(x, 5000, 100),
        "9 x 4, batch 16, half dense": create_plain_contenders(
            create_bits(160, 9, 0.5), 4, 16, libraries=1
        ),
        "333 x 77, batch 37, half dense": create_plain_contenders(
            create_bits(10_000, 333, 0.5), 77, 37, libraries=1
        ),
        "5,000 x 200, 1% ones": create_plain_contenders(create_bits(2000, 5000, 0.01), 200, 100),
    }
    compare_cases("ms a step of SGD on bits, through `fit`", cases, ("PyTorch", "scikit-learn"))


def benchmark_interfaces(x: np.ndarray) -> None:
    x, contenders = x[:10_000], create_plain_contenders(x[:10_000], 500, 100, libraries=1)

    def run_trainer(steps: int) -> None:
        trainer = rw.Trainer(rw.RBM(500, seed=0, device="cpu"), x, k=1, **TEXTBOOK)
        trainer.step(steps)
        trainer.close()

    def run_transformer(steps: int) -> None:
        rw.estimators.BoltzmannTransformer(500, device="cpu", steps=steps, k=1, **TEXTBOOK).fit(x)

    estimator = partial(contenders["scikit-learn"], kind=rw.estimators.BernoulliRBM)
    cases = {
        "`Trainer`": {"ours": run_trainer, "PyTorch": contenders["PyTorch"]},
        "`BernoulliRBM`": contenders | {"ours": estimator},
        "`BoltzmannTransformer`": {"ours": run_transformer, "PyTorch": contenders["PyTorch"]},
    }
    compare_cases("ms a step of SGD at 784 x 500", cases, ("PyTorch", "scikit-learn"), seconds=3)


def benchmark_units(x: np.ndarray) -> None:
    x, real = x[:5000], rng.normal(size=(5000, 784)).astype(np.float32)
    words = rng.multinomial(peers.WORDS, rng.dirichlet(np.ones(784)), 5000)
    data = {"spin": 2 * x - 1, "gaussian": real, "relu": abs(real), "noisy_relu": abs(real)}
    data |= {"continuous": rng.random(x.shape), "categorical": rng.integers(4, size=(5000, 196))}
    cases = {}
    for unit, values in (data | {"counts": words}).items():
        rows = np.eye(4)[values].reshape(5000, -1) if unit == "categorical" else values
        rows, kind = rows.astype(np.float32), rw.Gaussian(False) if unit == "gaussian" else unit

        def run_ours(steps: int, kind: object = kind, values: np.ndarray = values) -> None:
            settings = TEXTBOOK | {"learning_rate": 1e-3, "k": 1}
            rw.RBM(500, kind, seed=0, device="cpu").fit(
                values, steps=steps, progress=False, **settings
            )

        cases[unit] = {
            "ours": run_ours,
            "PyTorch": create_loop(
                peers.create_sgd_step,
                peers.create_machine(x, 500),
                torch.from_numpy(rows),
                100,
                1,
                1e-3,
                unit,
            ),
        }
    cases["gaussian"]["products alone"] = create_loop(
        peers.create_products_step, *[(100, 784, 500)] * 5
    )
    compare_cases(
        "ms a step of SGD at 784 x 500, by visible unit", cases, ("PyTorch", "products alone")
    )


def benchmark_deep(x: np.ndarray) -> None:
    x, y = x[:10_000], rng.integers(10, size=len(x[:10_000]))
    rows = torch.from_numpy(x)
    joint = TEXTBOOK | {"learning_rate": 0.005, "k": 5, "mean_field_steps": 10}
    dbm = rw.DBM([500, 1000], seed=0, device="cpu").fit(x, steps=1000, progress=False)
    lower, upper = (peers.Machine(dbm.weights[n], *dbm.biases[n : n + 2]) for n in (0, 1))
    cases = {
        "DBM 500-1000, 10 mean-field and 5 Gibbs sweeps": {
            "ours": lambda n: copy.copy(dbm).fit(
                x, steps=n, stage="joint", progress=False, **joint
            ),
            "PyTorch": create_loop(peers.create_dbm_step, lower, upper, rows, 5, 10, 0.005),
            "products alone": create_loop(
                peers.create_products_step, *[(100, 784, 500)] * 13, *[(100, 500, 1000)] * 33
            ),
        }
    }
    adam = {"dropout": 0, "l2": 0, "averaging": 0, "learning_rate": 1e-3, "progress": False}
    for kind, hidden, sizes, targets, last in (
        (
            rw.Classifier,
            [500, 500, 2000],
            [784, 500, 500, 2000, 10],
            torch.eye(10)[y],
            partial(torch.softmax, dim=1),
        ),
        (
            rw.Regressor,
            [500, 100],
            [784, 500, 100, 1],
            torch.tensor(y[:, None] / 9).float(),
            lambda field: field,
        ),
        (rw.Autoencoder, [500, 30], [784, 500, 30, 500, 784], rows, torch.sigmoid_),
    ):
        layers = [(100, *pair) for pair in itertools.pairwise(sizes)]
        cases[f"{kind.__name__} {'-'.join(map(str, hidden))}, Adam"] = {
            "ours": lambda n, kind=kind, hidden=hidden: kind(
                hidden, hidden="bernoulli", device="cpu"
            ).fit(x, y, steps=n, **adam),
            "PyTorch": create_loop(peers.create_backprop_step, sizes, rows, targets, last, 1e-3),
            "products alone": create_loop(peers.create_products_step, *2 * layers, *layers[1:]),
        }
    compare_cases("ms a step, through `fit`", cases, ("PyTorch", "products alone"), seconds=3)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    cases = (
        benchmark_headline,
        benchmark_shapes,
        benchmark_interfaces,
        benchmark_units,
        benchmark_models,
        benchmark_deep,
        benchmark_methods,
        benchmark_predictions,
        benchmark_others,
    )
    parts = collect_parts(*cases)
    chosen = parse_options(__doc__, parts)
    for part in chosen.only:
        parts[part](load_binary_digits(chosen.data))
