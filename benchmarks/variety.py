"""The cases of the speed benchmark for the other samplers and models."""

import copy
from collections.abc import Callable

import numpy as np
import torch

import rbm_widgets as rw

from . import model_peers, peers
from .common import RATE, TEXTBOOK, compare_cases
from .peers import create_loop

rng = np.random.default_rng(0)


def create_contenders(title: str, cases: dict[str, tuple[Callable, Callable]]) -> None:
    cases = {case: {"ours": ours, "PyTorch": peer} for case, (ours, peer) in cases.items()}
    compare_cases(title, cases, ("PyTorch",))


def create_ratings_log() -> np.ndarray:
    """100,000 ratings by 15,000 users of 10,000 items."""
    return np.column_stack([rng.integers(n, size=100_000) for n in (15_000, 10_000, 10)])


def create_training_run(
    model: object, *data: np.ndarray, **settings: object
) -> Callable[[int], object]:
    settings = TEXTBOOK | {"k": 1, "progress": False} | settings
    return lambda steps: copy.copy(model).fit(*data, steps=steps, **settings)


def benchmark_models(x: np.ndarray) -> None:
    x, y = x[:10_000], rng.integers(10, size=len(x[:10_000]))
    rows, small = torch.from_numpy(x), np.ascontiguousarray(x[:, 360:424])
    rbm, on_cpu = rw.RBM(500, seed=0, device="cpu"), {"seed": 0, "device": "cpu"}
    dbn = rw.DBN([500, 500], **on_cpu).fit(x, stage=1, steps=1000, progress=False)
    lower = peers.Machine(dbn.weights[0], dbn.biases[0], dbn.parameters["hidden_1_up_bias"])

    def train_new_model(make_step: Callable, n_hidden: int, *arguments: object) -> Callable:
        return lambda n: create_loop(
            make_step, peers.create_machine(x, n_hidden), rows, *arguments
        )(n)

    def train_second_layer(steps: int) -> None:
        upper = peers.create_machine(dbn.transform(x[:100], 1), 500)
        create_loop(model_peers.create_second_layer_step, lower, upper, rows, RATE)(steps)

    cases = {
        "`RBM(500)`, CD-1": (
            create_training_run(rbm, x, sampler="cd"),
            train_new_model(model_peers.create_cd_step, 500, RATE),
        ),
        "`RBM(500)`, tempering of 10 x 100": (
            create_training_run(rbm, x, sampler="pt", n_chains=100),
            train_new_model(model_peers.create_pt_step, 500, 10, RATE),
        ),
        "`RBForest(20, 3)`": (
            create_training_run(rw.RBForest(20, 3, **on_cpu), x),
            train_new_model(model_peers.create_forest_step, 300, 3, RATE),
        ),
        "`DBN([500, 500])`, second layer": (
            create_training_run(dbn, x, stage=2),
            train_second_layer,
        ),
        "`BoltzmannMachine(0)`, 64 units": (
            create_training_run(rw.BoltzmannMachine(0, **on_cpu), small),
            create_loop(model_peers.create_fully_visible_step, torch.from_numpy(small), RATE),
        ),
        "`ClassRBM(500)`, discriminative": (
            create_training_run(
                rw.ClassRBM(500, 0, **on_cpu), x, y, sampler=None, k=None, gradient="centered"
            ),
            train_new_model(model_peers.create_discriminative_step, 500, torch.eye(10)[y], RATE),
        ),
    }
    log = create_ratings_log()
    cases["`Recommender(16)`, 100,000 ratings, Adam"] = (
        lambda steps: rw.Recommender(16, seed=0).fit(log, steps=steps, progress=False),
        create_loop(
            model_peers.create_recommender_step,
            *torch.from_numpy(log.T[:2]),
            torch.tensor(log[:, 2]).float(),
            16,
        ),
    )
    create_contenders("ms a step, of SGD unless it says, through `fit`", cases)
