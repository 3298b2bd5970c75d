"""Test log-likelihoods beside the published ones, with the time that each takes.

Every recipe here was chosen on validation rows.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import rbm_widgets as rw

from .common import (
    collect_parts,
    format_cell,
    measure_seconds,
    parse_options,
    print_header,
    print_row,
)

#: Published test log-likelihoods of a centred RBM with 200 hidden units, and of a forest.
RBM_200 = {"adult": -14.90, "dna": -90.15, "mushrooms": -13.17, "ocr_letters": -27.70}
FOREST = {"adult": -16.32, "dna": -96.80, "mushrooms": -14.42, "ocr_letters": -36.78}

ON_SILHOUETTES = {
    "steps": 10_000,
    "gradient": "enhanced",
    "sampler": "pt",
    "n_temperatures": 4,
    "n_chains": 50,
    "k": 10,
    "learning_rate": 0.0015,
    "l2": 8e-4,
}
BY_PCD = {"sampler": "pcd", "momentum": 0.9}
FOREST_RECIPES = {
    "adult": ((8, 2), {"steps": 20_000, "l2": 1e-4, "n_chains": 50}),
    "dna": ((4, 5), BY_PCD | {"steps": 3000, "k": 5, "learning_rate": 0.016, "patience": 100}),
    "mushrooms": ((5, 3), {"steps": 20_000, "l2": 5e-4, "n_chains": 50, "patience": 100}),
    "ocr_letters": (
        (4, 6),
        BY_PCD | {"steps": 60_000, "k": 4, "l2": 3e-5, "learning_rate": 0.005},
    ),
}


def print_result(
    case: str, beside: object, model: rw.RBM, x: np.ndarray, test: np.ndarray, **settings: object
) -> None:
    seconds = round(measure_seconds(lambda: model.fit(x, progress=False, **settings)))
    method = "exact" if isinstance(model, rw.RBForest) else "auto"
    print_row(case, format_cell(model.log_likelihood(test, method)), beside, seconds)


def benchmark_small_mnist(directory: Path) -> None:
    x, test = (np.load(directory / "mnist.npz")[name] > 127 for name in ("x_train", "x_test"))
    print_result(
        "RBM(16), thresholded MNIST, 50 epochs", -139.61, rw.RBM(16, seed=0), x, test, epochs=50
    )


def benchmark_partition(directory: Path) -> None:
    arrays = np.load(directory / "mnist_rbm_cd25.npz")
    model = rw.RBM.from_arrays(arrays["W"], arrays["visible_bias"], arrays["hidden_bias"], seed=0)
    start, estimate = time.perf_counter(), model.log_partition()
    seconds = round(time.perf_counter() - start)
    print_row(
        "log Z of Salakhutdinov and Murray's CD-25 model", format_cell(estimate), 451.28, seconds
    )


def benchmark_mnist(directory: Path) -> None:
    x, test = (np.load(directory / "mnist.npz")[name] for name in ("x_train", "x_test"))
    print_result(
        "RBM(500), sampled MNIST, 100 epochs", -86.34, rw.RBM(500, seed=0), x, test, epochs=100
    )


def benchmark_defaults(directory: Path) -> None:
    for name, published in RBM_200.items():
        data = np.load(directory / f"{name}.npz")
        print_result(
            f"RBM(200), {name}", published, rw.RBM(200, seed=0), data["x_train"], data["x_test"]
        )


def benchmark_forests(directory: Path) -> None:
    for name, (shape, recipe) in FOREST_RECIPES.items():
        data = np.load(directory / f"{name}.npz")
        settings = recipe | ({"validation": data["x_valid"]} if "patience" in recipe else {})
        print_result(
            f"RBForest{shape}, {name}, recipe",
            FOREST[name],
            rw.RBForest(*shape, seed=0),
            data["x_train"],
            data["x_test"],
            **settings,
        )


def benchmark_silhouettes(directory: Path) -> None:
    data = np.load(directory / "caltech101_silhouettes.npz")
    case = "RBM(500), silhouettes, enhanced gradient and tempering"
    print_result(
        case, -114.75, rw.RBM(500, seed=0), data["x_train"], data["x_test"], **ON_SILHOUETTES
    )


def benchmark_adaptive(directory: Path) -> None:
    x, test = (np.load(directory / "mnist.npz")[name] > 127 for name in ("x_train", "x_test"))
    for rate in 1e-4, 1e-3, 1e-2, 1e-1, 1:
        case = f"RBM(16), thresholded MNIST, 20 epochs, adaptive rate from {rate:g}"
        print_result(
            case,
            "",
            rw.RBM(16, seed=0),
            x,
            test,
            epochs=20,
            schedule="adaptive",
            learning_rate=rate,
        )


def benchmark_other_units(directory: Path) -> None:
    """Beside independent columns. A fifth of Iris and of the faces is the test set."""
    iris = pd.read_csv(directory / "csv/iris.csv").select_dtypes("number").to_numpy()
    faces = np.load(directory / "orl_faces.npz")["x_train"]
    for name, rows, n_hidden, epochs in ("Iris", iris, 8, None), ("faces", faces, 32, 1000):
        test, x = np.split(np.random.default_rng(0).permutation(rows), [len(rows) // 5])
        independent = stats.norm(x.mean(axis=0), x.std(axis=0)).logpdf(test).sum(axis=1).mean()
        model = rw.RBM(n_hidden, "gaussian", "relu", seed=0)
        print_result(
            f"Gaussian-rectified RBM({n_hidden}), {name}" + f", {epochs} epochs" * bool(epochs),
            f"{independent:.2f} (independent)",
            model,
            x,
            test,
            epochs=epochs,
        )


def benchmark_word_counts(directory: Path) -> None:
    x, test = (np.load(directory / "20news_w1000.npz")[name] for name in ("x_train", "x_test"))
    independent = (test @ np.log((x.sum(axis=0) + 1) / (x.sum() + x.shape[1]))).mean()
    print_result(
        "replicated softmax RBM(50), 20 Newsgroups",
        f"{independent:.2f} (independent)",
        rw.RBM(50, "counts", seed=0),
        x,
        test,
    )


if __name__ == "__main__":
    cases = (
        benchmark_small_mnist,
        benchmark_partition,
        benchmark_mnist,
        benchmark_defaults,
        benchmark_forests,
        benchmark_silhouettes,
        benchmark_adaptive,
        benchmark_other_units,
        benchmark_word_counts,
    )
    parts = collect_parts(*cases)
    chosen = parse_options(__doc__, parts, needs_data=True)
    print_header("nats", "ours (interval)", "published", "seconds")
    for part in chosen.only:
        parts[part](chosen.data)
