"""On real data: imputation, ratings, a scikit-learn pipeline, and a large file."""

import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import ndimage
from sklearn import datasets, impute, neural_network
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

import rbm_widgets as rw
from rbm_widgets.estimators import BernoulliRBM

from .common import collect_parts, parse_options, print_header, print_row


def create_peers(**iterative: object) -> dict:
    return {
        "simple": impute.SimpleImputer(),
        "nearest neighbours": impute.KNNImputer(),
        "iterative": impute.IterativeImputer(random_state=0, **iterative),
    }


def impute_penguins(directory: Path) -> None:
    """A fifth of the cells are hidden. Peers get standardised numbers and one-hot text."""
    whole = rw.open_data(directory / "csv/penguins.csv").dropna(ignore_index=True)
    hidden = pd.DataFrame(np.random.default_rng(0).random(whole.shape) < 0.2, columns=whole.columns)
    holed, numbers = whole.mask(hidden), whole.select_dtypes("number").columns
    texts = whole.columns.difference(numbers)
    mean = holed[numbers].mean()
    spread = holed[numbers].std()
    dummies = {n: pd.get_dummies(holed[n], dtype=float).mask(hidden[n], axis=0) for n in texts}
    coded = pd.concat({"": (holed[numbers] - mean) / spread, **dummies}, axis=1)
    filled = {"ours": rw.RBM(32, seed=0).fit(holed, progress=False).impute(holed)}
    for name, peer in create_peers().items():
        found = pd.DataFrame(peer.fit_transform(coded.to_numpy()), columns=coded.columns)
        filled[name] = (found[""] * spread + mean).assign(
            **{n: found[n].idxmax(axis=1) for n in texts}
        )
    errors = (
        ((x[numbers] - whole[numbers]) / spread).to_numpy()[hidden[numbers]]
        for x in filled.values()
    )
    print_row(
        "penguins, numbers: RMSE in standard deviations",
        *(f"{np.sqrt(np.mean(x**2)):.3f}" for x in errors),
    )
    wrong = ((x[texts] != whole[texts]).to_numpy()[hidden[texts]].mean() for x in filled.values())
    print_row("penguins, categories: wrong", *(f"{x:.1%}" for x in wrong))


def impute_digits(directory: Path) -> None:
    """The lower half of 300 digits is hidden, and 7,700 others are whole."""
    x = rw.datasets.load_digits().x.reshape(-1, 784) / 255
    train, test = x[300:], x[:300]
    holed = np.where(np.arange(784) < 392, test, np.nan)
    filled = [rw.RBM(256, seed=0).fit(train, epochs=100, progress=False).impute(holed)]
    for peer in create_peers(max_iter=2, n_nearest_features=100, skip_complete=True).values():
        filled.append(peer.fit_transform(np.vstack([holed, train]))[:300].clip(0, 1))
    errors = (np.sqrt(np.mean((each - test)[:, 392:] ** 2)) for each in filled)
    print_row("half-covered digits: RMSE of grey levels from 0 to 1", *(f"{x:.3f}" for x in errors))


def benchmark_imputation(directory: Path) -> None:
    print_header("imputation", "ours", *create_peers())
    with warnings.catch_warnings(action="ignore"):
        impute_penguins(directory)
        impute_digits(directory)


def measure_call(work: object) -> tuple:
    """The result, the seconds, and the most MB that the process held beyond mapped files."""
    peak, is_done, start = [0], threading.Event(), time.perf_counter()

    def poll_memory() -> None:
        while not is_done.wait(0.01):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=poll_memory).start()
    try:
        return work(), time.perf_counter() - start, peak[0] / 1e6
    finally:
        is_done.set()


def predict_with_biases(train: pd.DataFrame, test: pd.DataFrame, priors: tuple) -> pd.Series:
    """The mean plus an offset for the item and one for the user, by alternating least squares."""
    mean = train.rating.mean()
    offsets = {"item": pd.Series(dtype=float), "user": pd.Series(dtype=float)}

    def get_offsets(rows: pd.DataFrame, side: str) -> pd.Series:
        return rows[side].map(offsets[side]).fillna(0)

    for side, other, prior in [("item", "user", priors[0]), ("user", "item", priors[1])] * 10:
        groups = (train.rating - mean - get_offsets(train, other)).groupby(train[side])
        offsets[side] = groups.sum() / (groups.size() + prior)
    return (mean + get_offsets(test, "item") + get_offsets(test, "user")).clip(0, 10)


def benchmark_ratings(directory: Path) -> None:
    data = np.load(directory / "movietweetings_100k.npz")
    log = pd.DataFrame({name: data[name].astype(int) for name in ("user", "item", "rating")})
    log = log.iloc[np.random.default_rng(0).permutation(len(log))]
    test, train = log[:10_000], log[10_000:]

    def compute_error(guess: object, truth: pd.DataFrame = test) -> float:
        return float(np.sqrt(np.mean((guess - truth.rating) ** 2)))

    model, seconds, memory = measure_call(lambda: rw.Recommender(seed=0).fit(train, progress=False))
    grid = [(a, b) for a in (1, 2, 3, 5, 10) for b in (1, 2, 3, 5, 10)]
    priors = min(
        grid,
        key=lambda x: compute_error(
            predict_with_biases(train[9000:], train[:9000], x), train[:9000]
        ),
    )
    by_item = test.item.map(train.groupby("item").rating.mean()).fillna(train.rating.mean())
    print_header("MovieTweetings, 90/10", "ours", "item mean", "user and item biases, tuned")
    print_row(
        "RMSE",
        *(
            f"{compute_error(x):.4f}"
            for x in (model.predict(test), by_item, predict_with_biases(train, test, priors))
        ),
    )
    print_row("cost", f"{seconds:.0f} s, {memory:.0f} MB", "", "")


def benchmark_pipeline(directory: Path) -> None:
    """The settings of scikit-learn's example: its digits, nudged four ways, over five seeds."""
    images, labels = (data := datasets.load_digits()).images, data.target
    moves = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)
    x = np.vstack([ndimage.shift(images, (0, *move), order=0).reshape(-1, 64) for move in moves])
    split = train_test_split(
        minmax_scale(x.astype("f4")), np.tile(labels, 5), test_size=0.2, random_state=0
    )
    train, test, y, truth = split
    print_header("digits pipeline", "accuracy", "seconds in the RBM", "the first time")
    for name, kind in ("ours", BernoulliRBM), ("scikit-learn", neural_network.BernoulliRBM):
        scores, times = [], []
        for seed in range(5):
            time.sleep(0.3)  # for the last contender's threads to stop spinning
            start = time.perf_counter()
            rbm = kind(100, learning_rate=0.06, random_state=seed).fit(train)
            times.append(time.perf_counter() - start)
            classifier = LogisticRegression(C=6000, solver="newton-cg", tol=1e-4).fit(
                rbm.transform(train), y
            )
            scores.append(classifier.score(rbm.transform(test), truth))
        print_row(
            name,
            f"{np.mean(scores):.1%} ± {np.std(scores):.1%}",
            f"{min(times):.3f}",
            f"{times[0]:.3f}",
        )


def benchmark_mapped(directory: Path) -> None:
    digits = (rw.datasets.load_digits().x.reshape(-1, 784) / 255).astype(np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        rows = np.lib.format.open_memmap(path := f"{scratch}/x.npy", "w+", "f4", (1_600_000, 784))
        rows.reshape(-1, *digits.shape)[:] = digits
        del rows
        script = (
            "import sys, rbm_widgets as rw; from benchmarks.tools import measured;"
            "work = lambda: rw.RBM(128).fit(sys.argv[1], epochs=1, k=1, progress=False);"
            "print(*measured(work)[1:])"
        )
        seconds, memory = map(
            float, subprocess.check_output([sys.executable, "-c", script, path]).split()
        )
    print_header("an epoch of RBM(128)", "seconds", "MB of its own memory")
    print_row("5.0 GB memory-mapped file", f"{seconds:.0f}", f"{memory:.0f}")


if __name__ == "__main__":
    parts = collect_parts(
        benchmark_imputation, benchmark_ratings, benchmark_pipeline, benchmark_mapped
    )
    chosen = parse_options(__doc__, parts, needs_data=True)
    for part in chosen.only:
        parts[part](chosen.data)
