"""Default fits on data whose modes Gibbs chains do not cross, and estimates on such models."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.cluster import KMeans

import rbm_widgets as rw
from rbm_widgets.learning import reviews
from tests.multimodal import DeepModes

from .common import (
    TEXTBOOK,
    collect_parts,
    compare_cases,
    load_binary_digits,
    parse_options,
    print_header,
    print_row,
)


class Problem(NamedTuple):
    train: Any
    test: Any
    #: The mode of each row.
    label_rows: Callable[[Any], np.ndarray]
    #: The test log-likelihood under the distribution that generated the rows, if it is known.
    truth: float = np.nan


def create_mixture(shares: tuple, width: int = 600, row_count: int = 4000) -> Problem:
    rng, total = np.random.default_rng(0), row_count + 2000
    means = rng.beta(1.5, 1.5, (len(shares), width)).clip(0.02, 0.98)
    rows = rng.random((total, width)) < means[rng.choice(len(shares), total, p=shares)]

    def score_rows(rows: np.ndarray) -> np.ndarray:
        return rows @ np.log(means).T + (1.0 - rows) @ np.log1p(-means).T + np.log(shares)

    train, test = np.split(rows, [row_count])
    truth = logsumexp(score_rows(test), axis=1).mean()
    return Problem(train, test, lambda rows: score_rows(rows).argmax(axis=1), truth)


def create_categorical_mixture(concentration: float, shares: tuple, width: int) -> Problem:
    rng = np.random.default_rng(0)
    table = rng.dirichlet(np.full(4, concentration), (len(shares), width)) * 0.96 + 0.01
    chosen = table[rng.choice(len(shares), 5000, p=shares)]
    rows = (rng.random((5000, width, 1)) > chosen.cumsum(axis=2)[..., :3]).sum(axis=2)

    def score_rows(rows: Any) -> np.ndarray:
        terms = np.log(table)[:, np.arange(width), np.asarray(rows, int)]
        return terms.sum(axis=2).T + np.log(shares)

    train, test = (pd.DataFrame(x).astype("category") for x in np.split(rows, [3000]))
    truth = logsumexp(score_rows(test), axis=1).mean()
    return Problem(train, test, lambda rows: score_rows(rows).argmax(axis=1), truth)


def create_gaussian_mixture(shares: tuple, width: int) -> Problem:
    rng = np.random.default_rng(0)
    means = rng.normal(size=(len(shares), width))
    rows = means[rng.choice(len(shares), 5000, p=shares)] + rng.normal(size=(5000, width))

    def score_rows(rows: np.ndarray) -> np.ndarray:
        squares = np.square(rows[:, None] - means).sum(axis=2)
        return np.log(shares) - (squares + width * np.log(2 * np.pi)) / 2

    train, test = np.split(rows, [3000])
    truth = logsumexp(score_rows(test), axis=1).mean()
    return Problem(train, test, lambda rows: score_rows(rows).argmax(axis=1), truth)


def create_ising(side: int = 16, temperature: float = 1.8) -> Problem:
    """Checkerboard heat-bath updates from the ordered state, and then a random global flip."""
    rng, spins = np.random.default_rng(0), np.ones((6000, side, side), np.float32)
    is_odd = np.indices((side, side)).sum(axis=0) % 2
    for sweep in range(120):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (1, 2))
        is_up = rng.random(spins.shape, np.float32) < expit(2 * field / temperature)
        spins = np.where(is_odd == sweep % 2, np.where(is_up, 1, -1), spins).astype(np.float32)
    rows = spins.reshape(6000, -1) * rng.choice([-1, 1], (6000, 1)) > 0
    return Problem(rows[:4000], rows[4000:], lambda rows: (rows.mean(axis=1) > 0.5).astype(int))


def create_potts(side: int = 10) -> Problem:
    """Three ordered phases of unequal shares. A site's noise spreads to its right neighbour."""
    rng = np.random.default_rng(0)
    phases = rng.choice(3, (5000, 1), p=(0.5, 0.3, 0.2))
    noise = rng.integers(1, 3, (5000, side**2)) * (rng.random((5000, side**2)) < 0.04)
    rows = (
        phases + np.maximum(noise, np.roll(noise, 1, axis=1) * (rng.random(noise.shape) < 0.6))
    ) % 3
    train, test = (pd.DataFrame(x).astype("category") for x in np.split(rows, [3000]))
    return Problem(train, test, lambda x: np.median(np.asarray(x, int), axis=1).astype(int))


def load_genomes() -> Problem:
    data = np.load(options.data / "snp_805.npz")
    train, test = (data[key].astype(np.float32) for key in ("x_train", "x_test"))
    clusters = KMeans(4, random_state=0).fit(train)
    return Problem(train, test, lambda rows: clusters.predict(rows.astype(np.float32)))


FOUR_SHARES = 0.6, 0.25, 0.11, 0.04
PROBLEMS = {
    "clusters": ("4 clusters", partial(create_mixture, FOUR_SHARES), (10, 64)),
    "ising": ("Ising 16 x 16, T = 1.8", create_ising, (256,)),
    "genomes": ("`snp_805`", load_genomes, (12, 200)),
    "rare": ("a cluster of 1%", partial(create_mixture, (0.7, 0.29, 0.01), 400), (100,)),
    "many": ("20 clusters", partial(create_mixture, (0.05,) * 20, 200), (100,)),
    "few": ("4 clusters, 200 rows", partial(create_mixture, FOUR_SHARES, 200, 200), (32,)),
    "categorical": (
        "categorical clusters",
        partial(create_categorical_mixture, 1, FOUR_SHARES, 80),
        (50,),
    ),
    "phases": ("three phases", create_potts, (100,)),
    "gaussian": ("Gaussian clusters", partial(create_gaussian_mixture, FOUR_SHARES, 60), (32,)),
}


def benchmark_fits(name: str) -> None:
    title, create_problem, sizes = PROBLEMS[name]
    train, test, label_rows, truth = create_problem()
    shares = np.bincount(label_rows(train)) / len(train)
    for hidden_count in sizes:
        results = []
        for seed in range(options.seeds):
            start_time = time.perf_counter()
            model = rw.RBM(hidden_count, seed=seed).fit(train, progress=False)
            seconds = time.perf_counter() - start_time
            counts = np.bincount(label_rows(model.sample(4000, steps=20)), minlength=len(shares))
            error = abs(counts / 4000 - shares).max()
            results.append((model.log_likelihood(test, steps=3000).value, error, seconds))
            if options.keep:
                model.save(options.keep / f"{name}-{hidden_count}-{seed}.safetensors")
        scores, errors, seconds = np.transpose(results)
        cells = ", ".join(f"{x:.2f}" for x in scores), f"{truth:.2f}".replace("nan", "")
        print_row(
            f"{title}, `RBM({hidden_count})`", *cells, f"{errors.max():.3f}", f"{seconds.max():.0f}"
        )


def benchmark_speed() -> None:
    """Neither side refills its reservoir, as the rate is tiny, and ours has no reviews."""
    import torch

    from . import peers

    settings = rw.Settings().with_changes(TEXTBOOK | {"sampler": "ptt", "learning_rate": 1e-7})
    cases = {}
    for x, hidden_count in (load_genomes().train, 200), (load_binary_digits(options.data), 500):
        model, machine = (
            rw.RBM(hidden_count, seed=0, device="cpu"),
            peers.create_machine(x, hidden_count),
        )
        run = model.new_run(x, None, None, None, settings, live=False)
        arguments = machine, torch.from_numpy(x), 100, settings.learning_rate
        loop = peers.create_loop(peers.create_trajectory_step, *arguments)
        cases[f"{x.shape[1]} x {hidden_count}"] = {"ours": run.train_steps, "PyTorch": loop}
    with patch.multiple(reviews, MIN_INTERVAL=10**9, MAX_INTERVAL=10**9):
        compare_cases("ms a step of trajectory tempering", cases, ("PyTorch",))


def benchmark_estimates() -> None:
    """The samples come from a copy with idle hidden units, which cannot be enumerated."""
    covered, widths, distances = [], [], []
    for machine in map(DeepModes.from_seed, range(50)):
        low, high = machine.create_model().log_partition("ais").interval
        covered.append(low <= machine.compute_log_partition() <= high)
        widths.append(high - low)
        distances.append(machine.measure_distance(machine.create_model(30).sample(4000, steps=20)))
    print_header(
        "50 random models", "intervals that cover", "median width", "worst total variation"
    )
    print_row("", sum(covered), f"{np.median(widths):.2f}", f"{max(distances):.3f}")


if __name__ == "__main__":
    parts = collect_parts(benchmark_estimates, benchmark_speed)
    options = parse_options(__doc__, [*PROBLEMS, *parts], needs_data=True, seeds=3)
    print_header("Case", "test log-likelihood", "truth", "worst share error", "seconds")
    for part in options.only:
        benchmark_fits(part) if part in PROBLEMS else parts[part]()
