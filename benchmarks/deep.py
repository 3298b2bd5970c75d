"""Deep models on full MNIST beside the published figures, and NORB beside two baselines.

Nothing uses the pixels' geometry. Every recipe was chosen on the last rows of the training set:
1,000 for likelihoods, and 5,000 or 10,000 for the rest, which then train with all 60,000.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import rbm_widgets as rw
from rbm_widgets.models import Model

from .common import format_cell, parse_options, print_header, print_row

UNLABELLED, LABELLED = slice(59_000), slice(55_000)
RBM_500 = {"epochs": 300, "k": 5, "learning_rate": 0.003, "momentum": 0.9}
GREEDY = {"epochs": 20, "sampler": "cd", "k": 1, "l2": 2e-4}
SPARSE = {"l2": 2e-4, "sparsity_target": 0.15, "sparsity_cost": 0.2}
JOINT = {"stage": "joint", "k": 3, "mean_field_steps": 4, "learning_rate": 2e-4, "momentum": 0.9}
TUNING = {"batch_size": 200, "dropout": 0.2}
DBM_TUNING = {"batch_size": 200, "dropout": 0.35, "input_dropout": 0.3}
HYBRID = {"epochs": 25, "learning_rate": 0.003, "dropout": 0.2, "l2": 0}
HYBRID |= {"sparsity_target": 0.04, "sparsity_cost": 0.003}
ANNEALING = {"steps": 20_000, "runs": 100}


class Recipes:
    """With a directory to `keep` them in, each phase is trained only once."""

    def __init__(self, directory: Path, keep: Path | None) -> None:
        data, self.directory, self.keep = np.load(directory / "mnist.npz"), directory, keep
        self.x, self.y, self.test, self.truth = (
            data[name] for name in ("x_train", "y_train", "x_test", "y_test")
        )
        #: Processor seconds of the phases behind the present row, over all threads.
        self.seconds = 0.0

    def run_phase(self, name: str, train: Callable[[], Model]) -> Model:
        path = self.keep and self.keep / f"{name}.safetensors"
        if path and path.exists():
            self.seconds += json.loads(path.with_suffix(".json").read_text())
            return rw.load(path)
        start, model = time.process_time(), train()
        self.seconds += (seconds := time.process_time() - start)
        if path:
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(seconds))
        return model

    def fit_model(self, name: str, model: Model, rows: slice, **settings: object) -> Model:
        y = self.y[rows] if model.task == "classify" else None
        return self.run_phase(name, lambda: model.fit(self.x[rows], y, progress=False, **settings))

    def print_result(self, case: str, ours: str, published: str) -> None:
        print_row(case, ours, published, f"{self.seconds / 60:.0f}")
        self.seconds = 0

    def stack_layers(self, name: str, model: Model, **settings: object) -> Model:
        def train_layers() -> Model:
            for stage in range(1, len(model.sizes) + 1):
                model.fit(self.x[UNLABELLED], progress=False, stage=stage, **settings)
            return model

        return self.run_phase(name, train_layers)

    def fine_tune(
        self, name: str, model: Model, epochs: int, rate: float, **settings: object
    ) -> Model:
        model = self.fit_model(name, model, LABELLED, epochs=epochs, learning_rate=rate, **settings)
        rest = {"epochs": epochs // 4, "learning_rate": rate / 4}
        return self.fit_model(f"{name} on all", model, slice(None), **rest, **settings)

    def compute_error(self, model: Model) -> str:
        return f"{1 - model.score(self.test, self.truth):.2%}"

    def train_rbm(self) -> Model:
        return self.fit_model("rbm", rw.RBM(500, seed=0), UNLABELLED, **RBM_500)

    def benchmark_rbm_likelihood(self) -> None:
        found = self.train_rbm().log_likelihood(self.test, **ANNEALING)
        self.print_result("RBM 500, log-likelihood", format_cell(found), "-84.6")

    def benchmark_dbn_error(self) -> None:
        base = self.stack_layers("dbn", rw.DBN([500, 500, 2000], seed=0), **GREEDY)
        model = self.fine_tune("dbn tuned", rw.Classifier(base, seed=0), 40, 0.004, **TUNING)
        self.print_result("DBN 500-500-2000, fine-tuned, error", self.compute_error(model), "1.2%")

    def benchmark_dbm_error(self, sizes: tuple = (500, 1000), published: str = "0.95%") -> None:
        name = f"DBM {'-'.join(map(str, sizes))}"
        base = self.stack_layers(name, rw.DBM(sizes, seed=0), epochs=20, **SPARSE)
        base = self.fit_model(f"{name} joint", base, UNLABELLED, epochs=5, **JOINT, **SPARSE)
        model = self.fine_tune(
            f"{name} tuned", rw.Classifier(base, seed=0), 50, 0.002, **DBM_TUNING
        )
        self.print_result(f"{name}, fine-tuned, error", self.compute_error(model), published)

    def benchmark_deeper_dbm_error(self) -> None:
        self.benchmark_dbm_error((500, 500, 1000), "1.01%")

    def benchmark_dbm_bound(self) -> None:
        """A new top layer has small weights, so the bound starts at the RBM's likelihood."""
        (model := rw.DBM.from_rbms([self.train_rbm()], seed=0)).add_layer(1000)
        settings = JOINT | {"k": 5, "mean_field_steps": 3, "learning_rate": 5e-4}
        model = self.fit_model("grown dbm", model, UNLABELLED, epochs=20, **settings)
        found = model.log_likelihood(self.test, **ANNEALING)
        self.print_result("DBM 500-1000, bound", format_cell(found), "-84.62")

    def benchmark_dbn_bound(self) -> None:
        """So does that of a second RBM which starts as the first, upside down."""
        first = self.train_rbm()
        weights = np.hstack(
            [first.weights.T, np.random.default_rng(0).normal(0, 0.01, (500, 1216))]
        )
        biases = first.hidden_bias, np.append(first.visible_bias, np.full(1216, -2))
        model = rw.DBN.from_rbms([first, rw.RBM.from_arrays(weights, *biases)], seed=0)
        settings = RBM_500 | {"stage": 2, "epochs": 15, "learning_rate": 5e-4}
        model = self.fit_model("grown dbn", model, UNLABELLED, **settings)
        found = model.log_likelihood(self.test, draws=1, **ANNEALING)
        self.print_result("DBN 500-2000, bound", format_cell(found), "-86.22")

    def benchmark_class_rbm(self) -> None:
        model = self.fit_model("sparse class rbm", rw.ClassRBM(3000, seed=0), slice(None), **HYBRID)
        self.print_result("sparse hybrid ClassRBM 3000, error", self.compute_error(model), "1.16%")

    def benchmark_autoencoder(self) -> None:
        settings = {"batch_size": 200, "l2": 1e-4}
        model = rw.Autoencoder([500, 250, 30], seed=0)
        model = self.fit_model(
            "autoencoder", model, LABELLED, epochs=100, learning_rate=0.002, **settings
        )
        model = self.fit_model(
            "autoencoder 2", model, LABELLED, epochs=80, learning_rate=0.001, **settings
        )
        model = self.fit_model(
            "autoencoder on all", model, slice(None), epochs=25, learning_rate=4e-4, **settings
        )
        self.print_result(
            "autoencoder 500-250-30, squared error", f"{-model.score(self.test):.2f}", "3.00"
        )

    def benchmark_norb(self) -> None:
        """A Gaussian RBM turns the stereo pairs into features, under a DBM."""
        data, start = np.load(self.directory / "norb_2class_24x24.npz"), time.process_time()
        x, y, test, truth = (data[name] for name in ("x_train", "y_train", "x_test", "y_test"))
        pixels = rw.RBM(500, "gaussian", seed=0).fit(x, epochs=100, progress=False)
        base = rw.DBM([250, 250], seed=0).fit(
            features := pixels.transform(x), epochs=100, progress=False
        )
        model = rw.Classifier(base, seed=0).fit(features, y, epochs=100, progress=False)
        ours = 1 - model.score(pixels.transform(test), truth)
        self.seconds = time.process_time() - start
        peers = {
            "logistic regression": LogisticRegressionCV(Cs=5, max_iter=2000),
            "SVM": GridSearchCV(SVC(), {"C": [1, 10, 100]}),
        }
        beside = (
            f"{name} {1 - make_pipeline(StandardScaler(), peer).fit(x, y).score(test, truth):.2%}"
            for name, peer in peers.items()
        )
        self.print_result("NORB, two classes, error", f"{ours:.2%}", ", ".join(beside))


if __name__ == "__main__":
    parts = "rbm_likelihood", "dbn_error", "dbm_error", "deeper_dbm_error", "dbm_bound", "dbn_bound"
    chosen = parse_options(__doc__, (*parts, "class_rbm", "autoencoder", "norb"), needs_data=True)
    recipes = Recipes(chosen.data, chosen.keep)
    print_header("on the test set", "ours", "published", "processor minutes")
    for part in chosen.only:
        getattr(recipes, f"benchmark_{part}")()
