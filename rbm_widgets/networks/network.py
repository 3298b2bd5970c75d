"""Layers joined by connections. A restricted Boltzmann machine has two.

    E = - sum_l [b_l . s_l + log m(s_l) + s_l' L_l s_l / 2] - sum_l s_l' W_l s_(l+1)

Given the even layers, the odd ones are independent of one another, and vice versa. So are the units
of a layer, unless it has couplings L.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backend import Array, Arrays
from ..state import ParameterSpec
from ..state.roles import BASE
from ..units import Layer
from .conditioning import Conditioning, get_conditioning
from .connections import Connection, create_connections
from .names import create_bias_spec, get_bias_name, get_guess_name

#: An array for each layer, bottom first, with a row per example or chain.
type States = list[Array]
#: `draw(layer_index, field, span)` gives new states to a span of a layer's units.
type Draw = Callable[[int, Array, slice], Array]


def get_parameter_specs(layers: Sequence[Layer]) -> dict[str, ParameterSpec]:
    """The parameters of a network of these layers, by name."""
    specs = [connection.parameter_spec for connection in create_connections(layers)]
    specs += map(create_bias_spec, layers)
    specs += (spec for layer in layers for spec in layer.parameter_specs.values())
    return {spec.name: spec for spec in specs}


def count_weights(layers: Sequence[Layer]) -> int:
    """The pairs of units that are connected."""
    return sum(x.lower.size * x.upper.size for x in create_connections(layers))


def get_sampled_indices(layers: Sequence[Layer]) -> list[int]:
    """The layers that remain when the uncoupled odd ones are summed out."""
    return [index for index, layer in enumerate(layers) if index % 2 == 0 or layer.is_coupled]


def is_tractable(layers: Sequence[Layer]) -> bool:
    """Whether the posterior given the visible units, and so the free energy, is exact."""
    return all(layers[index].role == "label" for index in get_sampled_indices(layers)[1:])


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    #: The connection above each layer but the last.
    connections: tuple[Connection, ...]
    biases: tuple[Array, ...]
    #: The connection within each layer, or None.
    laterals: tuple[Connection | None, ...]
    #: The biases under which independent visible units have the data's means, or None.
    base_bias: Array = None
    #: For each layer, None or the bias under which twice the input from below matches its field.
    guess_biases: tuple[Array, ...] = ()

    @classmethod
    def from_arrays(cls, layers: Sequence[Layer], arrays: Arrays) -> Network:
        connections = create_connections(layers, arrays)
        laterals = {x.upper_index: x for x in connections[len(layers) - 1 :]}
        return cls(
            tuple(layer.bind_parameters(arrays) for layer in layers),
            tuple(connections[: len(layers) - 1]),
            tuple(arrays[get_bias_name(layer)] for layer in layers),
            tuple(map(laterals.get, range(len(layers)))),
            arrays.get(BASE.get_name(layers[0].name)),
            tuple(arrays.get(get_guess_name(layer)) for layer in layers),
        )

    @property
    def visible(self) -> Layer:
        return self.layers[0]

    @property
    def hidden(self) -> Layer:
        return self.layers[1]

    @property
    def all_connections(self) -> list[Connection]:
        return [*self.connections, *filter(None, self.laterals)]

    @property
    def weights(self) -> list[Array]:
        """The matrix between each two adjacent layers."""
        return [connection.matrix for connection in self.connections]

    @property
    def conditioning(self) -> Conditioning:
        return get_conditioning(self.visible)

    @property
    def even(self) -> range:
        return range(0, len(self.layers), 2)

    @property
    def odd(self) -> range:
        return range(1, len(self.layers), 2)

    @property
    def sampled(self) -> list[int]:
        return get_sampled_indices(self.layers)

    @property
    def summed(self) -> list[int]:
        """The layers that can be summed out in closed form, given those that are `sampled`."""
        return [index for index in self.odd if not self.layers[index].is_coupled]

    @property
    def has_label(self) -> bool:
        return self.layers[-1].role == "label"

    @property
    def label_index(self) -> int:
        return next(index for index, layer in enumerate(self.layers) if layer.role == "label")

    @property
    def label(self) -> Layer:
        return self.layers[self.label_index]

    @property
    def is_tractable(self) -> bool:
        return is_tractable(self.layers)

    @property
    def has_energy(self) -> bool:
        return all(layer.has_energy for layer in self.layers)

    @property
    def energy_origin(self) -> Array:
        """The part of the energy that no state changes. `compute_log_weight` omits it."""
        return self.visible.energy_origin(self.biases[0])

    def condition_on(self, visible: Array) -> Network:
        """The network for these rows."""
        if not self.conditioning.is_row_dependent:
            return self
        conditioning = get_conditioning(layer := self.visible.given(visible))
        biases, guesses = (
            tuple(
                b if b is None else conditioning.scale_bias_terms(n, b) for n, b in enumerate(group)
            )
            for group in (self.biases, self.guess_biases)
        )
        return replace(self, layers=(layer, *self.layers[1:]), biases=biases, guess_biases=guesses)

    def clamp_visible(self, visible: Array) -> Network:
        """The network of the other layers, with the visible one fixed to these rows."""
        biases = self.compute_field(1, [visible]), *self.biases[2:]
        return Network(self.layers[1:], self.connections[1:], biases, self.laterals[1:])

    def compute_field(self, index: int, states: States) -> Array:
        """The input to a layer from its bias, and from each neighbour whose states are not None."""
        field, layers = self.biases[index], self.layers
        if index > 0 and (below := states[index - 1]) is not None:
            field = (
                self.connections[index - 1].propagate_up(layers[index - 1].signal(below)) + field
            )
        if index + 1 < len(states) and (above := states[index + 1]) is not None:
            field = self.connections[index].propagate_down(layers[index + 1].signal(above)) + field
        return field

    def compute_fields(self, indices: Iterable[int], states: States) -> dict[int, Array]:
        return {index: self.compute_field(index, states) for index in indices}

    def compute_total_field(self, index: int, states: States) -> Array:
        """`compute_field` plus the input from the layer's own units."""
        field = self.compute_field(index, states)
        if lateral := self.laterals[index]:
            return lateral.propagate_up(self.layers[index].signal(states[index])) + field
        return field

    def compute_negative_energy(self, states: States, summed: Container[int] = ()) -> Array:
        """-E without log m, and without the terms of the `summed` layers."""
        total = 0
        for index, layer in enumerate(self.layers):
            if index in summed:
                continue
            signal = layer.signal(states[index])
            if index > 0 and index - 1 not in summed:
                total = (signal * self.compute_field(index, states[:index])).sum(axis=-1) + total
            else:
                total = signal @ self.biases[index] + total
            if lateral := self.laterals[index]:
                total = (lateral.propagate_up(signal) * signal).sum(axis=-1) / 2 + total
        return total

    def compute_log_weight(self, states: States, fields: Mapping[int, Array]) -> Array:
        """The unnormalized log probability of states, with the layers in `fields` summed out."""
        return self.compute_negative_energy(states, fields) + sum(
            layer.cumulant(fields[index]) if index in fields else layer.log_base(states[index])
            for index, layer in enumerate(self.layers)
        )

    def compute_log_marginal(self, states: States) -> Array:
        """`compute_log_weight` with every layer summed out that can be."""
        return self.compute_log_weight(states, self.compute_fields(self.summed, states))

    # With one hidden layer between the visible units and a label, classes are scored exactly.

    def compute_class_fields(self, visible: Array) -> Array:
        """The hidden field for each row under each class, of shape (rows * classes, hidden)."""
        label_fields = self.connections[self.label_index - 1].matrix.T
        fields = self.compute_field(1, [visible])[:, None] + label_fields.copy()
        return fields.reshape(-1, self.hidden.size)

    def compute_class_scores(self, class_fields: Array) -> Array:
        """log p(class | v) plus a constant for each row, of shape (rows, classes)."""
        class_count, gate = self.label.size, self.hidden.gate
        if gate is not None:
            gate = np.broadcast_to(gate[:, None], (len(gate), class_count, gate.shape[1]))
            gate = gate.reshape(class_fields.shape)
        cumulants = self.hidden.cumulant(class_fields, gate).reshape(-1, class_count)
        return cumulants + self.biases[self.label_index]

    def compute_class_means(self, class_fields: Array, class_weights: Array) -> Array:
        """E[h | v, class] times `class_weights`, of shape (rows, classes, hidden)."""
        means = self.hidden.mean(class_fields) * class_weights.reshape(-1, 1)
        return means.reshape(*class_weights.shape, self.hidden.size)
