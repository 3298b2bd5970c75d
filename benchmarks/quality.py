"""How soon an RBM(500) gets good on sampled MNIST: our defaults beside tuned peers.

Each peer's settings are the best of a small search on validation rows. Each run starts from new
weights, and its rate falls to 0 over its length where the library allows that. scikit-learn and
learnergy allow neither that nor fresh bits for each batch, and get one run each, of two minutes or
so.
"""

import logging
import time
from collections.abc import Callable

import numpy as np
import torch
from learnergy.models.bernoulli import RBM as LearnergyRBM
from sklearn.neural_network import BernoulliRBM

import rbm_widgets as rw

from . import peers
from .common import collect_parts, parse_options, print_header, print_row

LEVELS = -95, -90, -87
rng = np.random.default_rng(0)


def binarize_rows(grey: np.ndarray) -> np.ndarray:
    return (rng.random(grey.shape, np.float32) * 255 < grey).astype(np.float32)


def run_with_decay(step: peers.Step, rate: torch.Tensor, steps: int) -> None:
    fall = float(rate) / steps
    for _ in range(steps):
        step()
        rate.sub_(fall)


def benchmark_ours(grey: np.ndarray, steps: int) -> tuple:
    model = rw.RBM(500, seed=0, device="cpu").fit(grey, steps=steps, progress=False)
    return tuple(model.parameters.values())


def benchmark_pytorch(grey: np.ndarray, steps: int) -> tuple:
    """Our own defaults: centred Adam with no momentum, PCD-2, averaging and fresh bits."""
    machine, rate = peers.create_machine(x := grey / np.float32(255), 500), torch.tensor(0.0072)
    averaging = 1 - 10 / max(steps, 20)
    recipe = rate, 2e-5, averaging, 2, peers.sample_bits, 0.0
    run_with_decay(
        peers.create_centered_adam_step(machine, torch.from_numpy(x), 100, *recipe), rate, steps
    )
    return tuple(machine.average)


def benchmark_rbms(grey: np.ndarray, steps: int) -> tuple:
    """Centred SGD, PCD-3 and fresh bits."""
    machine, rate = peers.create_machine(x := grey / np.float32(255), 500), torch.tensor(0.3)
    rows = torch.from_numpy(x)
    step = peers.create_rbms_step(
        machine, rows, 100, 3, rate, centred=True, observe=peers.sample_bits
    )
    run_with_decay(step, rate, steps)
    return machine.w, machine.b, machine.c


def benchmark_scikit_learn(grey: np.ndarray, steps: int) -> tuple:
    epochs = max(steps * 100 // len(grey), 1)
    model = BernoulliRBM(500, learning_rate=0.01, batch_size=100, n_iter=epochs, random_state=0)
    model.fit(binarize_rows(grey[: 100 * steps]))
    return model.components_.T, model.intercept_visible_, model.intercept_hidden_


def benchmark_learnergy(grey: np.ndarray, steps: int) -> tuple:
    """CD-10 with momentum."""
    rows = torch.from_numpy(binarize_rows(grey[: 100 * steps]))
    model = LearnergyRBM(784, 500, 10, 0.05, 0.9)
    data = torch.utils.data.TensorDataset(rows, torch.zeros(len(rows)))
    model.fit(data, 100, max(steps * 100 // len(grey), 1))
    return tuple(each.detach() for each in (model.W, model.a, model.b))


LENGTHS = {
    benchmark_ours: (1400, 4500, 13_500),
    benchmark_pytorch: (1400, 4500, 13_500),
    benchmark_rbms: (1400, 4500, 13_500),
    benchmark_scikit_learn: (21_000,),
    benchmark_learnergy: (3600,),
}


def measure_run(train: Callable, steps: int, data: dict) -> tuple[float, float]:
    """The seconds that it takes, and the test log-likelihood."""
    start, arrays = time.perf_counter(), train(data["x_train"], steps)
    seconds, model = time.perf_counter() - start, rw.RBM.from_arrays(*arrays, seed=0)
    return seconds, model.log_likelihood(data["x_test"], steps=4000, runs=50).value


def interpolate_seconds(level: float, seconds: np.ndarray, scores: np.ndarray) -> str:
    """Between two runs, the logarithm of the time is interpolated."""
    if level > scores.max():
        return "not reached"
    found = np.exp(np.interp(level, np.maximum.accumulate(scores), np.log(seconds)))
    return f"{'under ' * bool(level < scores[0])}{found:.3g}"


if __name__ == "__main__":
    logging.disable(logging.INFO)
    torch.manual_seed(0)
    contenders = collect_parts(*LENGTHS)
    if not peers.CAN_RUN_RBMS:
        del contenders["rbms"]
    chosen = parse_options(__doc__, contenders, needs_data=True)
    data = dict(np.load(chosen.data / "mnist.npz"))
    print_header("seconds to", *map(str, LEVELS), "runs")
    for name in chosen.only:
        (train := contenders[name])(data["x_train"], 10)
        runs = np.array([measure_run(train, steps, data) for steps in LENGTHS[train]])
        summary = "; ".join(f"{score:.1f} in {seconds:.3g} s" for seconds, score in runs)
        print_row(name, *(interpolate_seconds(level, *runs.T) for level in LEVELS), summary)
