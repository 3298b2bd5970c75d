"""From a constructor's arguments to layers, and from layers to a first state."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..backend import create_key
from ..data import VisibleUnits
from ..settings import Number
from ..state import ParameterSpec, State, roles
from ..units import Block, Counts, Layer, Unit, as_unit

MAX_HIDDEN, MAX_LAYERS = 1_000_000, 30
MAX_WEIGHTS = 200_000_000
#: Training keeps about a dozen arrays of the weights' size. Free memory is checked above a size.
BYTES_PER_WEIGHT, UNCHECKED_BYTES = 48, 500_000_000


def parse_visible_units(visible: Any) -> VisibleUnits:
    if isinstance(visible, Mapping):
        return {name: as_unit(kind, f"visible[{name!r}]") for name, kind in visible.items()}
    return None if isinstance(visible, str) and visible == "auto" else as_unit(visible, "visible")


def create_hidden_layer(size: Any, hidden: Any, name: str = "hidden") -> Layer:
    """`hidden` is a unit type, or a list of (type, number of units) pairs."""
    size, blocks = Number(1, MAX_HIDDEN, is_integer=True).validate_value("n_hidden", size), []
    for kind, count in hidden if isinstance(hidden, list | tuple) else [(hidden, size)]:
        if isinstance(unit := as_unit(kind, "hidden"), Counts):
            raise ValueError('hidden cannot be "counts": counts can only be visible units.')
        validate_groups(
            unit, Number(1, is_integer=True).validate_value("The size of a block", count)
        )
        blocks.append(Block(unit, int(count)))
    layer = Layer(name, tuple(blocks)).drop_parameters(keep_learned=True)
    if layer.size != size:
        raise ValueError(
            f"The hidden blocks have {layer.size} units in all, but n_hidden is {size}."
        )
    return layer


def create_hidden_layers(sizes: Any, hidden: Any) -> tuple[Layer, ...]:
    """`hidden` is one unit type for all layers, or a list with one for each."""
    if isinstance(sizes, str) or np.ndim(sizes) != 1 or not 0 < len(sizes) <= MAX_LAYERS:
        raise ValueError(
            f"sizes must be a list of 1 to {MAX_LAYERS} layer sizes, such as [500, 500], "
            f"not {sizes!r}."
        )
    kinds = hidden if isinstance(hidden, list | tuple) else [hidden] * len(sizes)
    if len(kinds) != len(sizes):
        raise ValueError(f"hidden names {len(kinds)} unit types for {len(sizes)} layers.")
    pairs = enumerate(zip(sizes, kinds, strict=True), 1)
    return tuple(create_hidden_layer(size, kind, f"hidden_{n}") for n, (size, kind) in pairs)


def validate_groups(unit: Unit, size: int) -> None:
    if size % unit.group_size:
        raise ValueError(
            f"{unit.name} units come in groups of {unit.group_size}, so there cannot be {size}."
        )


def get_shape(spec: ParameterSpec, layers: Sequence[Layer]) -> list[int]:
    sizes: dict[Any, int] = {layer.name: layer.size for layer in layers}
    return [axis if isinstance(axis, int) else sizes[axis] for axis in spec.axes]


def validate_size(layers: Sequence[Layer], specs: Iterable[ParameterSpec]) -> None:
    count = sum(math.prod(get_shape(spec, layers)) for spec in specs if spec.kind == "weight")
    if count > MAX_WEIGHTS:
        raise ValueError(
            f"Layers of {' and '.join(f'{x.size:,}' for x in layers)} units need {count:,} "
            f"weights, and the limit is {MAX_WEIGHTS:,}. Use fewer units or columns."
        )
    if (required_bytes := count * BYTES_PER_WEIGHT) > UNCHECKED_BYTES:
        import psutil

        if required_bytes > (free_bytes := psutil.virtual_memory().available):
            raise MemoryError(
                f"Training {count:,} weights takes about {required_bytes / 1e9:.1f} GB of memory, "
                f"and {free_bytes / 1e9:.1f} GB is free. Use fewer units or columns."
            )


def create_empty_state(seed: int) -> State:
    """A state with no layers."""
    counts = roles.STEP_COUNT, roles.ROW_COUNT, roles.STAGE_NUMBER, roles.STAGE_START
    state = State(()).with_role(roles.NOISE, {roles.NOISE_KEY: create_key(seed)})
    return state.with_role(roles.COUNT, {name: np.zeros(1, np.int64) for name in counts})


def add_parameters(
    state: State, layers: Sequence[Layer], specs: Mapping[str, ParameterSpec]
) -> State:
    """The state over these layers, with initial values for the parameters that it lacks."""
    validate_size(layers, specs.values())
    state = state.with_layers(tuple(layers))
    for spec in (spec for name, spec in specs.items() if name not in state):
        state = state.with_array(
            spec, np.full(get_shape(spec, layers), spec.initial_value, np.float32)
        )
    return state
