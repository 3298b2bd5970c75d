"""The interface of a connection."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from ...backend import Array, Arrays
from ...state import Axes, ParameterSpec, StateBuilder
from ...units import Layer
from ..names import get_weights_name


class Connection(ABC):
    """The energy term -lower' M upper, where the matrix M is linear in one array of `weights`.

    `Layer.connection` names the `kind` below a layer. Signals have a row for each example. The
    methods run inside recorded steps, so they may use only the operations that can be recorded.
    """

    kind: ClassVar[str]
    #: Every subclass that defines a `kind`.
    types: ClassVar[dict[str, type[Connection]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Connection.types[cls.kind] = cls

    def __init__(
        self, layers: Sequence[Layer], lower_index: int, upper_index: int, arrays: Arrays | None
    ) -> None:
        self.lower_index, self.upper_index = lower_index, upper_index
        self.lower, self.upper = layers[lower_index], layers[upper_index]
        self.weights: Array = None if arrays is None else arrays[self.name]

    @property
    @abstractmethod
    def axes(self) -> Axes:
        """The shape of `weights`: for each axis a layer's `axis`, or a fixed length."""

    @property
    @abstractmethod
    def matrix(self) -> Array:
        """M, of shape (lower units, upper units). Exact sums, labels and pictures use it."""

    @abstractmethod
    def propagate_up(self, lower: Array) -> Array:
        """lower @ M."""

    @abstractmethod
    def propagate_down(self, upper: Array) -> Array:
        """upper @ M.T."""

    @abstractmethod
    def compute_statistics(self, lower: Array, upper: Array) -> Array:
        """The derivative of lower' M upper by `weights`, summed over the rows."""

    @property
    def name(self) -> str:
        return get_weights_name(self.upper)

    @property
    def parameter_spec(self) -> ParameterSpec:
        return ParameterSpec(self.name, self.axes, "weight")

    def with_weights(self, weights: Array) -> Self:
        connection = copy.copy(self)
        connection.weights = weights
        return connection

    def compute_outer(self, lower: Array, upper: Array) -> Array:
        """`compute_statistics` for one vector of each layer."""
        return self.compute_statistics(lower[None], upper[None])

    def propagate_vectors(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """M @ upper and lower @ M, for one vector of each layer."""
        return self.propagate_down(upper[None])[0], self.propagate_up(lower[None])[0]

    def create_arrays(self, builder: StateBuilder) -> None:  # noqa: B027
        """Add the arrays that `project_gradient` reads."""

    def project_gradient(self, gradient: Array, arrays: Arrays) -> Array:
        """The part of a gradient that keeps `weights` within its constraints."""
        return gradient
