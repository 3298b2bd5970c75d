"""scikit-learn estimators."""

from .adapters import (
    BoltzmannClassifier,
    BoltzmannImputer,
    BoltzmannRegressor,
    BoltzmannTransformer,
)
from .bernoulli import BernoulliRBM

__all__ = [
    "BernoulliRBM",
    "BoltzmannClassifier",
    "BoltzmannImputer",
    "BoltzmannRegressor",
    "BoltzmannTransformer",
]
