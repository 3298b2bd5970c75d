"""Unit types, and layers of them."""

from __future__ import annotations

from ..settings import Choice
from .base import Unit
from .bernoulli import Bernoulli
from .categorical import Categorical
from .continuous import Continuous
from .counts import Counts
from .gaussian import Gaussian
from .layer import ALL_UNITS, Block, Layer, LayerRole
from .relu import NoisyRelu, Relu
from .spin import Spin
from .tree import Tree

__all__ = [
    "ALL_UNITS",
    "NAMED_UNITS",
    "Bernoulli",
    "Block",
    "Categorical",
    "Continuous",
    "Counts",
    "Gaussian",
    "Layer",
    "LayerRole",
    "NoisyRelu",
    "Relu",
    "Spin",
    "Tree",
    "Unit",
    "as_unit",
]

_TYPES = Bernoulli, Spin, Gaussian, Relu, NoisyRelu, Continuous, Categorical, Counts
NAMED_UNITS: dict[str, type[Unit]] = {kind().name: kind for kind in _TYPES}


def as_unit(kind: object, argument: str) -> Unit:
    """The unit that a name, a class or an instance denotes."""
    if isinstance(kind, Unit):
        return kind
    if isinstance(kind, type) and issubclass(kind, Unit):
        return kind()
    return NAMED_UNITS[Choice(tuple(NAMED_UNITS)).validate_value(argument, kind)]()
