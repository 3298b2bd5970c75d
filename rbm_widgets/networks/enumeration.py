"""Exact sums for a tiny model of any shape, by enumerating its states."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..units import Layer
from .evidence import Evidence
from .network import Network, States
from .stack import Stack, Topology

#: The joint states in a chunk.
CHUNK_STATES = 2**12


def estimate_log2_enumeration_work(layers: Sequence[Layer]) -> float:
    """The base-2 logarithm of the terms in log Z."""
    return _count_bits(layers, _choose_enumerated_layers(layers)) + math.log2(
        sum(layer.size for layer in layers)
    )


def estimate_log2_row_work(topology: Topology, has_missing_values: bool) -> float:
    """The same for the weight of one row."""
    if has_missing_values and topology.visible.is_coupled:
        return math.inf
    layers = topology.layers
    return _count_bits(layers, range(1, len(layers))) + math.log2(
        sum(layer.size for layer in layers)
    )


def list_states(layers: Sequence[Layer], indices: Sequence[int] = ()) -> States:
    """Every joint state of some layers, by default those with the fewest. The others get None."""
    indices = indices or _choose_enumerated_layers(layers)
    chunks = zip(*_iterate_states(layers, indices), strict=True)
    return [None if x[0] is None else np.concatenate(x, dtype=np.float32) for x in chunks]


def enumerate_log_partition(network: Network) -> Any:
    enumerated = _choose_enumerated_layers(network.layers)
    summed = [index for index in range(len(network.layers)) if index not in enumerated]
    chunks = _iterate_states(network.layers, enumerated)
    terms = (
        network.compute_log_weight(states, network.compute_fields(summed, states))
        for states in chunks
    )
    return np.logaddexp.reduce([np.logaddexp.reduce(part) for part in terms])


def enumerate_log_weights(topology: Topology, stack: Stack, evidence: Evidence) -> np.ndarray:
    """log p(v) + log Z of the top for each row, summed over every hidden state."""
    totals = np.full(len(evidence.visible), -np.inf)
    for states in _iterate_states(topology.layers, range(1, len(topology.layers))):
        state_count = len(states[-1])
        for n, row in enumerate(evidence.visible):
            states[0] = np.broadcast_to(row, (state_count, len(row)))
            known = None if evidence.missing_mask is None else ~evidence.missing_mask[n]
            terms = _compute_log_joint(stack.condition_on(states[0]), states, known)
            totals[n] = np.logaddexp(totals[n], np.logaddexp.reduce(terms))
    return totals


def _compute_log_joint(stack: Stack, states: States, known: Any) -> Any:
    top, above = stack.top, states[len(stack.downs) :]
    if known is None and not stack.downs:
        return top.compute_log_weight(above, {})
    # Given the layer above it, the visible layer is like any directed one.
    total = top.compute_log_weight(above, {} if stack.downs else top.compute_fields([0], above))
    for n, pair in enumerate(stack.downs or [top]):
        lower, where = states[n], None if n else known
        field = pair.compute_field(0, states[n : n + 2])
        total += pair.visible.log_base(lower, where) - pair.visible.compute_cross_entropy(
            lower, field, where
        )
    return total


def _choose_enumerated_layers(layers: Sequence[Layer]) -> list[int]:
    """The layers that remain when the larger summable half is summed out."""
    halves = (
        [n for n, layer in enumerate(layers) if n % 2 == parity or layer.is_coupled]
        for parity in (0, 1)
    )
    return min(halves, key=lambda enumerated: _count_bits(layers, enumerated))


def _count_bits(layers: Sequence[Layer], indices: Sequence[int]) -> float:
    return sum(layers[index].log2_states for index in indices)


def _iterate_states(layers: Sequence[Layer], indices: Sequence[int]) -> Iterator[States]:
    """Every joint state of some layers, in chunks. The other layers get None."""
    groups: list[tuple[int, Any]] = [
        (index, unit.configurations())
        for index in indices
        for unit, size in layers[index].blocks
        for _ in range(size // unit.group_size)
    ]
    shape = [len(options) for _, options in groups]
    for first in range(0, math.prod(shape), CHUNK_STATES):
        choices = np.unravel_index(
            np.arange(first, min(first + CHUNK_STATES, math.prod(shape))), shape
        )
        parts: list[list[np.ndarray]] = [[] for _ in layers]
        for (index, options), choice in zip(groups, choices, strict=True):
            parts[index].append(options[choice])
        yield [np.hstack(part) if part else None for part in parts]
