"""Connections whose weights are the matrix itself."""

from __future__ import annotations

from ...backend import Array, Arrays
from ...state import ArrayRole, Axes, StateBuilder
from .base import Connection

#: Which pairs of a layer's units may be coupled.
COUPLING_MASK = ArrayRole("allowed")


class DenseConnection(Connection):
    """Every unit of one layer is joined to every unit of the next."""

    kind = "dense"

    @property
    def axes(self) -> Axes:
        return self.lower.axis, self.upper.axis

    @property
    def matrix(self) -> Array:
        return self.weights

    def propagate_up(self, lower: Array) -> Array:
        return lower @ self.weights

    def propagate_down(self, upper: Array) -> Array:
        return upper @ self.weights.T

    def compute_statistics(self, lower: Array, upper: Array) -> Array:
        if lower.dtype == bool:  # NumPy's product of two bool matrices is a logical one
            upper = upper.astype(self.weights.dtype, copy=False)
        return lower.T @ upper

    def compute_outer(self, lower: Array, upper: Array) -> Array:
        return lower[:, None] * upper

    def propagate_vectors(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return self.weights @ upper, lower @ self.weights


class LateralConnection(DenseConnection):
    """Symmetric couplings within one layer. Its energy counts each pair once: -s' L s / 2."""

    @property
    def name(self) -> str:
        return f"{self.upper.name}_couplings"

    def create_arrays(self, builder: StateBuilder) -> None:
        spec = COUPLING_MASK.create_spec(self.upper.name, self.axes)
        builder.set_array(spec, self.upper.get_coupling_mask())

    def project_gradient(self, gradient: Array, arrays: Arrays) -> Array:
        """Rounding must not break the symmetry."""
        return (gradient + gradient.T) * arrays[COUPLING_MASK.get_name(self.upper.name)] / 2
