"""A network's distribution as a weighted list of states, which may be all of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backend import Array, logsumexp
from .network import Network, States

#: The log weight that a listed state loses for each unit that contradicts a known value.
MISMATCH_PENALTY = 1e4


@dataclass(frozen=True)
class StateTable:
    """`states` has a row for each entry, or None for a layer that is summed out."""

    network: Network
    states: States
    #: Unless these are given, the table lists every state once.
    given_log_weights: Array = None

    @cached_property
    def fields(self) -> dict[int, Array]:
        """Those of the layers that are summed out."""
        summed = (index for index, states in enumerate(self.states) if states is None)
        return self.network.compute_fields(summed, self.states)

    @cached_property
    def log_weights(self) -> Array:
        if self.given_log_weights is not None:
            return self.given_log_weights
        return self.network.compute_log_weight(self.states, self.fields)

    @cached_property
    def means(self) -> States:
        """`states`, with the means of the layers that are summed out."""
        layers = enumerate(zip(self.network.layers, self.states, strict=True))
        return [layer.mean(self.fields[n]) if s is None else s for n, (layer, s) in layers]

    def score_evidence(self, index: int, values: Array, known: Array) -> Array:
        """log p(a layer's known values | entry), of shape (rows, entries).

        `known` is 1 for a known value. Elsewhere both it and `values` are 0.
        """
        layer, listed = self.network.layers[index], self.states[index]
        if listed is not None:
            listed = listed.astype(known.dtype)
            distances = known @ (listed * listed).T - 2 * (values @ listed.T)
            return -MISMATCH_PENALTY * (distances + (values * values).sum(axis=1, keepdims=True))
        field, constant = self.fields[index], layer.log_base(values, known) + 0 * known[:, 0]
        scores = layer.signal(values) @ field.T + constant[:, None]
        for unit, span in layer.get_spans():
            scores = (
                scores - known[:, span][:, :: unit.group_size] @ unit.cumulant(field[:, span]).T
            )
        return scores


def normalize_log_weights(log_weights: Array) -> Array:
    """Probabilities along the last axis."""
    return np.exp(log_weights - logsumexp(log_weights))
