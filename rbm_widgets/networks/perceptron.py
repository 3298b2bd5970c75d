"""A feed-forward network. Each unit outputs its mean, so a unit type is an activation function.

With the transformations of Raiko, Valpola and LeCun (2012) it outputs mean(x) + tilt x + shift.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backend import Array
from ..state import State
from ..units import Layer
from .names import get_bias_name


@dataclass(frozen=True)
class Wiring:
    """The layers in order, inputs first, and each matrix's source and target among them."""

    layers: tuple[Layer, ...]
    links: Mapping[str, tuple[int, int]]

    @classmethod
    def from_state(cls, state: State) -> Wiring:
        """The axes of each weight matrix name the layers that it connects."""
        indices = {layer.name: index for index, layer in enumerate(state.layers)}
        axes = {name: state.specs[name].axes for name in state.weights}
        links = {name: (indices[a], indices[b]) for name, (a, b) in axes.items()}
        return cls(state.layers, links)

    @property
    def input_count(self) -> int:
        return min(target for _, target in self.links.values())

    @property
    def hidden(self) -> range:
        return range(self.input_count, len(self.layers) - 1)

    def get_inputs(self, target: int) -> dict[str, int]:
        return {name: source for name, (source, end) in self.links.items() if end == target}

    def get_outputs(self, source: int) -> dict[str, int]:
        return {name: target for name, (start, target) in self.links.items() if start == source}

    def slice_from(self, index: int) -> Wiring:
        """The part that takes the layer of that index as its input."""
        links = {name: (a - index, b - index) for name, (a, b) in self.links.items() if a >= index}
        return Wiring(self.layers[index:], links)

    def bind_arrays(self, arrays: Mapping[str, Array]) -> Perceptron:
        layers = tuple(layer.bind_parameters(arrays) for layer in self.layers)
        return Perceptron(Wiring(layers, self.links), arrays)


class ForwardPass(NamedTuple):
    """For each layer: its field, its mean, and its output."""

    fields: list[Array]
    means: list[Array]
    signals: list[Array]


@dataclass(frozen=True)
class Perceptron:
    wiring: Wiring
    arrays: Mapping[str, Array]

    def get_transformation(self, index: int) -> tuple[Array, Array]:
        """A layer's tilt and shift, which are None if it is not transformed."""
        name = self.wiring.layers[index].name
        return self.arrays.get(f"{name}_tilt"), self.arrays.get(f"{name}_shift")

    def run_forward(self, rows: Array, gates: Mapping[int, Array] | None = None) -> ForwardPass:
        """`rows` hold the input layers side by side. `gates` are dropout masks, by layer."""
        result, start = ForwardPass([], [], []), 0
        for index, layer in enumerate(self.wiring.layers):
            if index < self.wiring.input_count:
                field = mean = signal = rows[:, start : start + layer.size]
                start += layer.size
            else:
                field = self.arrays[get_bias_name(layer)]
                for name, source in self.wiring.get_inputs(index).items():
                    field = result.signals[source] @ self.arrays[name] + field
                mean = signal = layer.given(result.means[0]).mean(field)
                tilt, shift = self.get_transformation(index)
                if tilt is not None:
                    signal = mean + tilt * field + shift
            if gates and index in gates:
                signal = signal * gates[index]
            for destination, values in zip(result, (field, mean, signal), strict=True):
                destination.append(values)
        return result

    def compute_loss(self, forward: ForwardPass, targets: Array) -> Array:
        """-log p(targets | output field) for each row: cross-entropy, or half a squared error."""
        output = self.wiring.layers[-1].given(targets)
        return output.compute_cross_entropy(targets, forward.fields[-1]) - output.log_base(targets)

    def run_backward(
        self, forward: ForwardPass, targets: Array, gates: Mapping[int, Array] | None = None
    ) -> dict[str, Array]:
        """The gradient of minus the mean loss."""
        wiring, last = self.wiring, len(self.wiring.layers) - 1
        errors = {last: (targets - forward.means[last]) * (1 / len(targets))}
        for index in reversed(wiring.hidden):
            terms = [
                errors[to] @ self.arrays[name].T for name, to in wiring.get_outputs(index).items()
            ]
            error = sum(terms[1:], terms[0])
            if gates and index in gates:
                error = error * gates[index]
            layer, tilt = wiring.layers[index], self.get_transformation(index)[0]
            errors[index] = layer.backward(forward.fields[index], forward.means[index], error)
            if tilt is not None:
                errors[index] = errors[index] + tilt * error
        biases = {get_bias_name(wiring.layers[n]): error.sum(axis=0) for n, error in errors.items()}
        links = wiring.links.items()
        return biases | {name: forward.signals[a].T @ errors[b] for name, (a, b) in links}

    def fit_transformation(self, forward: ForwardPass, index: int) -> tuple[Array, Array]:
        """The tilt and the shift under which a layer's output and its slope average zero."""
        field, mean = forward.fields[index], forward.means[index]
        tilt = -self.wiring.layers[index].backward(field, mean, np.ones_like(field)).mean(axis=0)
        return tilt, -(mean + tilt * field).mean(axis=0)

    def compensate_transformation(self, index: int, tilt: Array, shift: Array) -> None:
        """Change the shortcuts past a layer to cancel this change of its tilt and its shift."""
        wiring, arrays = self.wiring, self.arrays
        offset = tilt * arrays[get_bias_name(wiring.layers[index])] + shift
        for outgoing, target in wiring.get_outputs(index).items():
            shortcuts = {source: name for name, source in wiring.get_inputs(target).items()}
            for incoming, source in wiring.get_inputs(index).items():
                arrays[shortcuts[source]][...] -= (arrays[incoming] * tilt) @ arrays[outgoing]
            arrays[get_bias_name(wiring.layers[target])][...] -= offset @ arrays[outgoing]
