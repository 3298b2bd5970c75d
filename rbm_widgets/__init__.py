"""Boltzmann machines that you watch and steer while they train."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets
from .data import open_data
from .evaluation import Estimate, FitReport
from .loading import load
from .models import (
    DBM,
    DBN,
    RBM,
    Autoencoder,
    BoltzmannMachine,
    Classifier,
    ClassRBM,
    RBForest,
    Recommender,
    Regressor,
)
from .settings import Settings
from .sweeps import sweep
from .training import DivergenceError
from .units import (
    Bernoulli,
    Categorical,
    Continuous,
    Counts,
    Gaussian,
    NoisyRelu,
    Relu,
    Spin,
    Tree,
    Unit,
)

if TYPE_CHECKING:
    from .widgets import Trainer, compare, show

__version__ = "0.1.0"
__all__ = [
    "DBM",
    "DBN",
    "RBM",
    "Autoencoder",
    "Bernoulli",
    "BoltzmannMachine",
    "Categorical",
    "ClassRBM",
    "Classifier",
    "Continuous",
    "Counts",
    "DivergenceError",
    "Estimate",
    "FitReport",
    "Gaussian",
    "NoisyRelu",
    "RBForest",
    "Recommender",
    "Regressor",
    "Relu",
    "Settings",
    "Spin",
    "Trainer",
    "Tree",
    "Unit",
    "compare",
    "datasets",
    "load",
    "open_data",
    "show",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Import the Jupyter modules on first use, so that scripts never load them."""
    if name in ("Trainer", "compare", "show"):
        return getattr(import_module(".widgets", __name__), name)
    if name in ("estimators", "widgets"):
        return import_module(f".{name}", __name__)
    if name in ("load_ipython_extension", "unload_ipython_extension"):
        return getattr(import_module(".magics", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
