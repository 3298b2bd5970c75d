"""What the benchmarks share: options, data, timing and tables."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import rbm_widgets as rw

RATE = 0.05
#: Settings under which a step is the one in the textbooks.
TEXTBOOK = {
    "sampler": "pcd",
    "optimizer": "sgd",
    "gradient": "plain",
    "schedule": "constant",
    "learning_rate": RATE,
    "averaging": 0,
    "l2": 0,
}
ADAM = {
    "sampler": "pcd",
    "schedule": "constant",
    "learning_rate": 0.002,
    "momentum": 0.9,
    "l2": 1e-4,
    "averaging": 0.999,
}


def collect_parts(*functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """Functions named `benchmark_<part>`, by the value of `--only` that selects each."""
    return {function.__name__.removeprefix("benchmark_"): function for function in functions}


def parse_options(
    description: str | None, parts: Iterable[str], *, needs_data: bool = False, seeds: int = 0
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=needs_data, help="see docs/results.md")
    parser.add_argument("--keep", type=Path, help="a directory for models that take long to train")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds, help="the fits of each case")
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return options


def load_binary_digits(directory: Path | None) -> np.ndarray:
    """Thresholded MNIST as float32 rows: all of it from `data`, or else the bundled part."""
    grey = np.load(directory / "mnist.npz")["x_train"] if directory else rw.datasets.load_digits().x
    return (grey.reshape(len(grey), -1) > 127).astype(np.float32)


def fit_model(
    x: np.ndarray, n_hidden: int, steps: int, device: str = "cpu", **settings: object
) -> rw.RBM:
    return rw.RBM(n_hidden, seed=0, device=device).fit(x, steps=steps, progress=False, **settings)


def measure_contenders(
    contenders: Mapping[str, Callable[[int], object]], seconds: float = 2, rounds: int = 2
) -> dict[str, float]:
    """Milliseconds per step: each contender's best, over rounds in which all alternate.

    Short runs come first, so that nobody's compiling is timed, and to find how many steps each
    takes in about a given number of seconds. Setting up is part of a timed run.
    """
    steps, best = {}, dict.fromkeys(contenders, np.inf)
    for name, run in contenders.items():
        run(count := 2)
        base = measure_seconds(run, count)
        while (more := measure_seconds(run, count := 4 * count) - base) < seconds / 15:
            pass
        steps[name] = max(int(seconds * count / more), 2)
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.2)  # for the last contender's threads to stop spinning
            taken = measure_seconds(run, steps[name])
            best[name] = min(best[name], 1000 * taken / steps[name])
            steps[name] = max(steps[name], int(steps[name] * seconds / taken))
    return best


def measure_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def format_cell(estimate: rw.Estimate) -> str:
    low, high = estimate.interval
    return f"{estimate:.2f} " + ("(exact)" if low == high else f"({low:.2f} to {high:.2f})")


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_timings(case: str, times: Mapping[str, float], peers: Iterable[str]) -> None:
    ours = times["ours"]
    cells = (
        f"{times[peer]:.3g} ({times[peer] / ours:.1f}x)" if peer in times else "" for peer in peers
    )
    print_row(case, f"{ours:.3g}", *cells)


def compare_cases(
    title: str, cases: Mapping[str, Mapping], peers: tuple, seconds: float = 1.5
) -> None:
    print_header(title, "ours", *peers)
    for case, contenders in cases.items():
        print_timings(case, measure_contenders(contenders, seconds), peers)
