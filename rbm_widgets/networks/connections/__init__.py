"""The linear maps between layers. Importing a subclass of `Connection` registers its `kind`."""

from __future__ import annotations

from collections.abc import Sequence

from ...backend import Array, Arrays
from ...settings import Choice
from ...units import Layer
from .base import Connection
from .dense import DenseConnection, LateralConnection


def create_connections(layers: Sequence[Layer], arrays: Arrays | None = None) -> list[Connection]:
    """The connection below each layer but the first, and then those within coupled layers."""
    kinds = [Choice(Connection.types).validate_value("connection", x.connection) for x in layers]
    return [
        *(Connection.types[kinds[n]](layers, n - 1, n, arrays) for n in range(1, len(layers))),
        *(LateralConnection(layers, n, n, arrays) for n, x in enumerate(layers) if x.is_coupled),
    ]


def get_weight_matrix(layers: Sequence[Layer], name: str, weights: Array) -> Array:
    """The matrix that the weights of this name define, with a column for each upper unit."""
    connection = next((x for x in create_connections(layers) if x.name == name), None)
    return weights if connection is None else connection.with_weights(weights).matrix
