"""Every kind of step, collected from the product's registries, so new ones are included."""

import inspect
from typing import NamedTuple

import numpy as np
import pandas as pd

import rbm_widgets as rw
from rbm_widgets.models import Model
from rbm_widgets.models.feed_forward_model import FeedForwardModel
from rbm_widgets.settings import SETTINGS, Choice
from rbm_widgets.units import NAMED_UNITS


class Ternary(rw.Unit):
    """A user's own unit type."""

    states = (-1, 0, 1)

    def cumulant(self, field):
        return np.logaddexp(np.logaddexp(field, -field), 0)

    def mean(self, field):
        total = self.cumulant(field)
        return np.exp(field - total) - np.exp(-field - total)

    def sample(self, field, noise):
        u, total = noise.uniform(field.shape), self.cumulant(field)
        return np.where(
            u < np.exp(field - total), 1, np.where(1 - u < np.exp(-field - total), -1, 0)
        )


def create_rows(kind, n=60, width=9, seed=0):
    """Data with two clusters, valid for a unit type."""
    rng = np.random.default_rng(seed)
    real = rng.normal(size=(2, width))[rng.integers(2, size=n)] + rng.normal(0, 0.5, (n, width))
    return {
        "bernoulli": real > 0,
        "spin": np.sign(real),
        "continuous": 1 / (1 + np.exp(-real)),
        "categorical": np.digitize(real, [-0.5, 0.5]),
        "counts": np.round(np.exp(real)),
        "gaussian": real,
        "ternary": np.clip(np.round(real), -1, 1),
    }.get(kind, abs(real))


def create_ratings_log(n=6000):
    """Users in two groups with opposite preferences."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(200, size=n), rng.integers(60, size=n)
    ratings = 3 + np.where(users % 2 == items % 2, 1, -1) + rng.normal(0, 0.5, n)
    return pd.DataFrame({"user": [f"u{n}" for n in users], "item": items, "rating": ratings})


class Case(NamedTuple):
    kind: type
    arguments: dict
    data: str = "bernoulli"
    settings: dict | None = None
    has_missing_values: bool = False

    @property
    def x(self):
        rows = create_rows(self.data)
        is_missing = np.random.default_rng(0).random(rows.shape) < 0.2
        return np.where(is_missing, np.nan, rows) if self.has_missing_values else rows

    @property
    def y(self):
        """Three classes. Models that can use rows without a label get some."""
        labels = create_rows("bernoulli")[:, :2].sum(axis=1).astype(float)
        if self.kind in (rw.ClassRBM, rw.DBN):
            labels[::5] = np.nan
        return labels

    def create_model(self, device="auto"):
        arguments = dict(self.arguments)
        if isinstance(base := arguments.get("base"), Case):
            arguments["base"] = base.fit("numpy")
        return self.kind(**arguments, seed=0, init_scale=0.1, device=device)

    def fit(self, device="auto", steps=6, model=None, **settings):
        usual = {"batch_size": 7}
        if (
            not issubclass(self.kind, FeedForwardModel)
            and self.arguments.get("generative_weight") != 0
        ):
            sampler = "cd" if "noisy_relu" in self.arguments.values() else "pcd"
            usual |= {"sampler": sampler, "k": 2, "n_temperatures": 3, "mean_field_steps": 2}
        settings = usual | (self.settings or {}) | settings
        return (model or self.create_model(device)).fit(
            self.x, self.y, steps=steps, progress=False, **settings
        )


def _get_minimal_arguments(kind):
    parameters = inspect.signature(kind).parameters.values()
    return {
        p.name: [4, 3] if p.name in ("sizes", "base") else 2
        for p in parameters
        if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    }


_SIX, _DEEP = {"n_hidden": 6}, {"sizes": [5, 4, 3]}
_EXPORTED = [getattr(rw, name) for name in rw.__all__ if name not in ("Trainer", "compare", "show")]
_PENALTIES = {"l1": 0.01, "sparsity_target": 0.1, "max_grad_norm": 0.1, "bias_rate": 2}
_MIXED = {
    "visible": {0: "bernoulli", 1: "relu", 5: "continuous"},
    "hidden": [("spin", 2), ("bernoulli", 4)],
}

CASES = {
    **{
        k.__name__: Case(k, _get_minimal_arguments(k))
        for k in _EXPORTED
        if isinstance(k, type) and issubclass(k, Model) and k is not rw.Recommender
    },
    **{f"visible {name}": Case(rw.RBM, {**_SIX, "visible": name}, name) for name in NAMED_UNITS},
    **{
        f"hidden {name}": Case(
            rw.RBM, {**_SIX, "hidden": rw.Categorical(3) if name == "categorical" else name}
        )
        for name in NAMED_UNITS
        if name != "counts"
    },
    **{
        f"{name} {option}": Case(rw.RBM, _SIX, settings={name: option})
        for name, setting in SETTINGS.items()
        if isinstance(setting.kind, Choice)
        for option in setting.kind.options
        if option != "lbfgs"
    },
    "custom unit": Case(rw.RBM, {**_SIX, "visible": Ternary, "hidden": Ternary()}, "ternary"),
    "mixed blocks": Case(rw.RBM, {**_SIX, **_MIXED}, "continuous"),
    "both unbounded": Case(rw.RBM, {**_SIX, "hidden": "relu"}, "gaussian"),
    "tempered gaussian": Case(rw.RBM, _SIX, "gaussian", {"sampler": "pt"}),
    "tempered counts": Case(rw.RBM, {**_SIX, "visible": "counts"}, "counts", {"sampler": "pt"}),
    "grey levels": Case(rw.RBM, _SIX, "continuous", {"n_chains": 11}),
    "penalties": Case(rw.RBM, _SIX, settings=_PENALTIES),
    "dropout": Case(rw.RBM, _SIX, settings={"dropout": 0.3, "frozen": ["hidden_bias"]}),
    "textbook": Case(rw.RBM, _SIX, settings={"optimizer": "sgd", "momentum": 0.5, "averaging": 0}),
    "missing values": Case(rw.RBM, _SIX, has_missing_values=True),
    "gaussian missing values": Case(rw.RBM, _SIX, "gaussian", has_missing_values=True),
    "deep missing values": Case(rw.DBN, _DEEP, has_missing_values=True),
    "deep counts": Case(rw.DBN, {**_DEEP, "visible": "counts"}, "counts"),
    "deep gaussian": Case(rw.DBM, _DEEP, "gaussian", {"gradient": "enhanced", "dropout": 0.2}),
    "deep tempered": Case(rw.DBM, _DEEP, settings={"sampler": "pt", "schedule": "adaptive"}),
    "coupled tempered": Case(rw.BoltzmannMachine, {"n_hidden": 2}, settings={"sampler": "pt"}),
    "coupled missing values": Case(
        rw.BoltzmannMachine, {"n_hidden": 0}, "spin", {"optimizer": "sgd"}, True
    ),
    "coupled trajectory": Case(rw.BoltzmannMachine, {"n_hidden": 2}, settings={"sampler": "ptt"}),
    "deep trajectory": Case(rw.DBM, _DEEP, "gaussian", {"sampler": "ptt"}, True),
    "exact missing values": Case(rw.RBM, _SIX, "gaussian", {"sampler": "exact"}, True),
    "exact counts": Case(rw.RBM, {**_SIX, "visible": "counts"}, "counts", {"sampler": "exact"}),
    "exact coupled": Case(rw.BoltzmannMachine, {"n_hidden": 1}, settings={"sampler": "exact"}),
    "exact deep": Case(rw.DBM, _DEEP, settings={"sampler": "exact"}),
    "hybrid dropout": Case(rw.ClassRBM, _SIX, "gaussian", {"dropout": 0.3}),
    "discriminative": Case(rw.ClassRBM, {**_SIX, "generative_weight": 0}),
    "posterior input": Case(
        rw.Classifier,
        {"base": Case(rw.DBM, _DEEP), "shortcuts": True},
        # Transformed units have bias gradients near 0, whose rounding errors Adam would amplify.
        settings={"input_dropout": 0.1, "optimizer": "sgd"},
    ),
    "lbfgs": Case(
        rw.Regressor, {"base": [3]}, settings={"optimizer": "lbfgs", "l2": 1.0, "batch_size": 60}
    ),
}


def assert_same_parameters(model, other, tolerance=0.0):
    assert model.parameters.keys() == other.parameters.keys()
    for name, values in model.parameters.items():
        np.testing.assert_allclose(
            values, other.parameters[name], rtol=0, atol=tolerance, equal_nan=False, err_msg=name
        )
