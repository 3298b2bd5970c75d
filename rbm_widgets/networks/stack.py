"""An undirected network on top of directed layers: in general, a deep belief network.

With no directed layers it is any undirected model. Part-way up a deep model, it is what a stage of
pretraining trains.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..backend import Array, Arrays, Noise
from ..state.roles import TYPICAL_ROW
from ..units import Layer
from .names import get_upward_name
from .network import Network, States, is_tractable


@dataclass(frozen=True)
class Topology:
    """The layers of the undirected top, and of each directed pair below it."""

    top: tuple[Layer, ...]
    below: tuple[tuple[Layer, Layer], ...] = ()

    @property
    def visible(self) -> Layer:
        return self.below[0][0] if self.below else self.top[0]

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Each layer once, bottom first."""
        return *(lower for lower, _ in self.below), *self.top

    @property
    def bottom(self) -> Topology:
        """The undirected network that has the visible layer: in a belief network, its first RBM."""
        return Topology(self.below[0]) if self.below else self

    @property
    def has_energy(self) -> bool:
        return all(layer.has_energy for layer in self.layers)

    @property
    def is_tractable(self) -> bool:
        return is_tractable(self.top)

    def require_energy(self, purpose: str) -> None:
        for unit in (unit for layer in self.layers for unit in layer.units if not unit.has_energy):
            raise ValueError(
                f"{unit.name} units have no energy, so the model has no {purpose}. "
                'Use score_samples, or train with "relu" units, which have one.'
            )

    def reserve_for(self, rows: np.ndarray | None) -> Topology:
        """The topology whose visible units can draw rows as long as these."""
        if rows is None:
            return self
        visible = self.visible.sized_for(rows)
        if not self.below:
            return Topology((visible, *self.top[1:]))
        return replace(self, below=((visible, self.below[0][1]), *self.below[1:]))

    def bind_arrays(self, arrays: Arrays) -> Stack:
        """Recognition uses the generative weights, unless `arrays` has untied ones."""

        def untie_weights(pair: Network) -> Network:
            if (weights := arrays.get(get_upward_name(pair.hidden))) is None:
                return pair
            return replace(pair, connections=(pair.connections[0].with_weights(weights),))

        downs = tuple(Network.from_arrays(pair, arrays) for pair in self.below)
        top = Network.from_arrays(self.top, arrays)
        return Stack(tuple(map(untie_weights, downs)), downs, top, arrays.get(TYPICAL_ROW))


@dataclass(frozen=True)
class Stack:
    #: The pairs of layers below the top, with recognition weights and with generative weights.
    ups: tuple[Network, ...]
    downs: tuple[Network, ...]
    top: Network
    typical_row: Array

    @property
    def bottom(self) -> Network:
        return self.downs[0] if self.downs else self.top

    @property
    def weights(self) -> list[Array]:
        return [*(up.weights[0] for up in self.ups), *self.top.weights]

    def condition_on(self, visible: Array) -> Stack:
        if not self.bottom.conditioning.is_row_dependent:
            return self
        if not self.ups:
            return replace(self, top=self.top.condition_on(visible))
        ups, downs = ((x[0].condition_on(visible), *x[1:]) for x in (self.ups, self.downs))
        return replace(self, ups=ups, downs=downs)

    def condition_on_typical_row(self) -> Stack:
        """The stack for rows that are generated from the top, with no data to set their length."""
        return self if self.typical_row is None else self.condition_on(self.typical_row)

    def propagate_up(self, visible: Array, noise: Noise | None = None) -> States:
        """From the visible layer to the top's lowest: draws with `noise`, and means without."""
        states = [visible]
        for pair in self.ups:
            states.append(_compute_activity(pair.hidden, pair.compute_field(1, states[-1:]), noise))
        return states

    def propagate_down(self, lowest: Array, noise: Noise | None = None) -> States:
        """The same layers, computed from the top's lowest."""
        states = [lowest]
        for pair in reversed(self.downs):
            field = pair.compute_field(0, [None, states[0]])
            states.insert(0, _compute_activity(pair.visible, field, noise))
        return states


def _compute_activity(layer: Layer, field: Array, noise: Noise | None) -> Array:
    return layer.mean(field) if noise is None else layer.sample(field, noise)
