"""Add, reset and silence hidden units, within an edit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..architectures import Architecture
from ..architectures.building import validate_size
from ..networks import create_connections
from ..state import State
from ..units import Layer
from .edit_transaction import EditTransaction

type Indices = int | slice | Sequence[int] | np.ndarray
SILENCING_BIAS = -20.0


def select_units(layer: Layer, indices: Indices) -> np.ndarray:
    """The distinct, non-negative indices of the units that the user has named."""
    units = np.arange(layer.size)
    try:
        if isinstance(indices, slice):
            return np.unique(units[indices])
        return np.unique(units[np.asarray(indices)] if np.size(indices) else units[:0])
    except (IndexError, ValueError, TypeError) as error:
        raise ValueError(
            f"indices must be in the range 0 to {layer.size - 1} for {layer.name}, got {indices!r}."
        ) from error


def require_separate_weights(layers: Sequence[Layer], index: int) -> None:
    """Raise if the layer's units share weights, so that one cannot be changed alone."""
    if (kind := (layer := layers[index]).connection) == "dense":
        return
    if layer.axis not in create_connections(layers)[index - 1].axes:
        raise ValueError(f"The units of {layer.name} share the weights of a {kind!r} connection.")


def add_units(
    transaction: EditTransaction, architecture: Architecture, index: int, count: int
) -> None:
    layers = list(transaction.state.layers)
    existing = np.arange(layers[index].size)
    layers[index] = layers[index].resize_units(existing, count)
    validate_size(layers, transaction.state.parameter_specs.values())
    transaction.resize_layer(index, existing, count)
    reset_units(
        transaction.state, index, np.arange(len(existing), len(existing) + count), architecture
    )


def remove_units(transaction: EditTransaction, index: int, units: np.ndarray) -> None:
    require_separate_weights(layers := transaction.state.layers, index)
    transaction.resize_layer(index, np.delete(np.arange(layers[index].size), units), 0)


def reset_units(
    state: State, index: int, units: np.ndarray, architecture: Architecture | None = None
) -> None:
    """Write the units' initial values. With an `architecture`, their weights are random."""
    layer_name = state.layers[index].name
    for name, spec in state.parameter_specs.items():
        for axis in (axis for axis, other in enumerate(spec.axes) if other == layer_name):
            by_unit = np.moveaxis(state[name], axis, -1)
            by_unit[..., units] = spec.initial_value
            if architecture and spec.kind == "weight" and spec.axes.count(layer_name) == 1:
                shape = *by_unit.shape[:-1], len(units)
                by_unit[..., units] = architecture.sample_weights(state, name, shape, *units[:1])


def silence_units(state: State, index: int, units: np.ndarray) -> None:
    require_separate_weights(state.layers, index)
    reset_units(state, index, units)
    layer = state.layers[index]
    is_bounded = np.concatenate([[np.isfinite(unit.support[0])] * n for unit, n in layer.blocks])
    for name, spec in state.parameter_specs.items():
        if spec.kind == "bias" and spec.axes == (layer.name,):
            state[name][units] = SILENCING_BIAS * is_bounded[units]
