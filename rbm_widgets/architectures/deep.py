"""The architectures whose layers are trained one by one, and then all together in a last stage."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ..data import Examples
from ..evaluation import Observer
from ..learning import Objective, TrainingInputs
from ..learning.objectives import (
    ContrastiveObjective,
    DoubledObjective,
    JointObjective,
    UpDownObjective,
)
from ..networks import Network, Topology, get_bias_name, get_parameter_specs, get_weights_name
from ..settings import Stage
from ..state import ArraySpec, ParameterSpec, State
from ..state.roles import BASE, CHAINS
from ..training.stages import enter_stage
from ..units import Layer
from .energy import EnergyArchitecture, create_contrastive_stage

type Parameters = dict[str, np.ndarray]


def drop_label(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(layer for layer in layers if layer.role != "label")


def _orient_layer(layer: Layer, direction: str) -> Layer:
    """A middle layer with the bias that it has in the "up" or the "down" direction."""
    return replace(layer, name=f"{layer.name}_{direction}", source_name=layer.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepArchitecture(EnergyArchitecture):
    last_stage: ClassVar[str]

    @abstractmethod
    def _convert_rbms(self, rbms: list[Parameters]) -> Parameters:
        """Its weights and biases, from those of an RBM for each pair of layers."""

    @abstractmethod
    def _split_top_bias(self, state: State, below: Layer, layer: Layer) -> Parameters:
        """The biases of a layer that was the top, and has just had another put above it."""

    def get_stages(self, state: State) -> tuple[Stage, ...]:
        return *range(1, len(drop_label(state.layers))), self.last_stage

    def get_parameter_specs(self, layers: tuple[Layer, ...]) -> dict[str, ParameterSpec]:
        specs = get_parameter_specs(layers)
        for pair in self.get_pairs(layers):
            specs |= get_parameter_specs(pair)
        return specs

    def create_blank_state(self) -> State:
        state = super().create_blank_state()
        return enter_stage(state, self.get_stages(state)[0])

    def stack_states(self, rbms: Sequence[State]) -> State:
        """A state in the last stage, from those of trained RBMs, bottom first."""
        state, first = self.create_blank_state(), rbms[0]
        for name, spec in first.specs.items():
            if spec.role == BASE if isinstance(spec, ArraySpec) else spec.axes == ("visible",):
                state = state.with_array(spec, first[name])
        state = state.with_values(self._convert_rbms([rbm.parameters for rbm in rbms]))
        for layer, rbm in zip(self.hidden, rbms, strict=True):
            state = _copy_unit_parameters(state, layer, rbm, rbm.layers[1])
        return enter_stage(state, self.get_stages(state)[-1])

    def add_top_layer(self, state: State, layer: Layer) -> State:
        """The state with one more hidden layer, in that layer's stage."""
        *_, below, top = lower = drop_label(state.layers)
        upper = layer, *state.layers[len(lower) :]
        label_weights = tuple(map(get_weights_name, upper[1:]))
        state = state.select_arrays(lambda spec: not spec.name.endswith(label_weights))
        state = self.set_layers(enter_stage(state, len(lower)), (*lower, *upper))
        state = _copy_unit_parameters(state, top, state, top)
        state = state.with_values(self._split_top_bias(state, below, top))
        state = state.select_roles(lambda role: role != CHAINS)
        return self.randomize_weights(state, list(map(get_weights_name, upper)))


def _copy_unit_parameters(state: State, layer: Layer, source: State, source_layer: Layer) -> State:
    """Give a layer's units, in each of its directions, the parameters of the source's."""
    for target in layer, _orient_layer(layer, "up"), _orient_layer(layer, "down"):
        names = zip(target.parameter_specs, source_layer.parameter_specs, strict=True)
        state = state.with_values({new: source[old] for new, old in names if new in state})
    return state


@dataclass(frozen=True, eq=False, kw_only=True)
class DbnArchitecture(DeepArchitecture):
    last_stage = "up_down"
    accepts_labels = True

    def get_pairs(self, layers: tuple[Layer, ...]) -> list[tuple[Layer, Layer]]:
        *lower, top = drop_label(layers)
        return list(zip(lower, [*(_orient_layer(x, "up") for x in lower[1:]), top], strict=True))

    def get_topology(self, layers: tuple[Layer, ...]) -> Topology:
        depth = len(drop_label(layers)) - 1
        return replace(self.get_partial_topology(layers, depth), top=layers[depth - 1 :])

    def get_stages(self, state: State) -> tuple[Stage, ...]:
        stages = super().get_stages(state)
        return stages if len(stages) > 2 else stages[:1]

    def prepare_state(self, state: State | None, data: Examples) -> State:
        state = super().prepare_state(state, data)
        if self.targets is None or state.layers[-1].role == "label":
            return state
        state = self.set_layers(state, (*state.layers, self.targets.create_layer("label")))
        return self.randomize_weights(state, [get_weights_name(state.layers[-1])])

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        topology = self.get_topology(layers := inputs.state.layers)
        if isinstance(stage, int) and stage <= len(topology.below):
            topology = self.get_partial_topology(layers, stage)
        objective_type = UpDownObjective if stage == self.last_stage else ContrastiveObjective
        return create_contrastive_stage(objective_type, topology, inputs)

    def _convert_rbms(self, rbms: list[Parameters]) -> Parameters:
        parameters = {}
        for n, rbm in enumerate(rbms, 1):
            parameters[f"weights_{n}"] = rbm["weights"]
            parameters[f"hidden_{n}{'_up' * (n < len(rbms))}_bias"] = rbm["hidden_bias"]
            parameters[f"hidden_{n - 1}_bias" if n > 1 else "visible_bias"] = rbm["visible_bias"]
        return parameters

    def _split_top_bias(self, state: State, below: Layer, layer: Layer) -> Parameters:
        bias = state[name := get_bias_name(layer)]
        return {get_bias_name(_orient_layer(layer, "up")): bias, name: np.zeros_like(bias)}


@dataclass(frozen=True, eq=False, kw_only=True)
class DbmArchitecture(DeepArchitecture):
    last_stage = "joint"

    def get_pairs(self, layers: tuple[Layer, ...]) -> list[tuple[Layer, Layer]]:
        """A layer is doubled when the other layer of its pair is a middle one."""
        pairs, top = [], len(layers) - 1
        for n, (lower, upper) in enumerate(pairwise(layers), 1):
            lower = _orient_layer(lower, "down") if n > 1 else lower
            upper = _orient_layer(upper, "up") if n < top else upper
            pairs.append((replace(lower, copies=1 + (n < top)), replace(upper, copies=1 + (n > 1))))
        return pairs

    def get_stages(self, state: State) -> tuple[Stage, ...]:
        stages = super().get_stages(state)
        return stages if len(stages) > 2 else stages[1:]

    def get_parameter_specs(self, layers: tuple[Layer, ...]) -> dict[str, ParameterSpec]:
        for lower, upper in pairwise(layers if len(layers) > 2 else ()):
            if not (lower.is_bounded or upper.is_bounded):
                raise ValueError(
                    f"{lower} units below {upper} units could make Z infinite. "
                    "Give one of the two layers a bounded type."
                )
        return super().get_parameter_specs(layers)

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        if isinstance(stage, int):
            topology = self.get_partial_topology(inputs.state.layers, stage)
            return create_contrastive_stage(DoubledObjective, topology, inputs)
        return create_contrastive_stage(JointObjective, Topology(inputs.state.layers), inputs)

    def _convert_rbms(self, rbms: list[Parameters]) -> Parameters:
        """Middle RBMs are halved. The outer two keep the weights that reach the outer layers."""
        top = len(rbms)
        parameters = {f"hidden_{top}_bias": rbms[-1]["hidden_bias"]}
        for n, rbm in enumerate(rbms, 1):
            parameters[f"weights_{n}"] = rbm["weights"] / (2 if 1 < n < top else 1)
        # The layer between two RBMs needs the mean of their biases, less the mean input from the
        # undoubled outer weights. That is unknown here, so joint training corrects it.
        for n, (lower, upper) in enumerate(pairwise(rbms), 1):
            up = lower["hidden_bias"] * (2 if n == 1 else 1)
            down = upper["visible_bias"] * (2 if n + 1 == top else 1)
            parameters |= {f"hidden_{n}_up_bias": up, f"hidden_{n}_down_bias": down}
            parameters[f"hidden_{n}_bias"] = (up + down) / 2
        return parameters

    def _split_top_bias(self, state: State, below: Layer, layer: Layer) -> Parameters:
        """Its input is about to be doubled, so its bias is lowered by that input's mean."""
        pair, mean_input = Network.from_arrays((below, layer), state.arrays), 0
        if (chains := state.arrays.get(CHAINS.get_name(below.name))) is not None:
            mean_input = pair.visible.signal(chains).mean(0) @ pair.weights[0]
        bias = pair.biases[1]
        return {
            f"{layer.name}_up_bias": bias - mean_input,
            f"{layer.name}_down_bias": bias + mean_input,
        }
