"""The architectures of models that define a distribution over their data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..data import Examples, Targets
from ..evaluation import Observer, StackObserver
from ..learning import Objective, TrainingInputs
from ..learning.objectives import ContrastiveObjective, DiscriminativeObjective, HybridObjective
from ..learning.stability import has_unbounded_pair
from ..networks import Topology, get_conditioning, get_parameter_specs, get_weights_name
from ..settings import Stage
from ..state import ParameterSpec, State
from ..state.roles import BASE, TYPICAL_ROW
from ..training import ModelStore
from ..units import Layer
from .base import Architecture, Task
from .building import add_parameters, create_empty_state

#: The rows among which the median length is found.
LENGTH_SAMPLE_ROWS = 501


@dataclass(frozen=True, eq=False, kw_only=True)
class EnergyArchitecture(Architecture):
    """As it stands, that of a restricted Boltzmann machine."""

    #: Whether `y` becomes a layer of labels above the top hidden layer.
    accepts_labels: ClassVar[bool] = False

    def get_topology(self, layers: tuple[Layer, ...]) -> Topology:
        """The model as a whole."""
        return Topology(layers)

    def get_pairs(self, layers: tuple[Layer, ...]) -> list[tuple[Layer, Layer]]:
        """Each hidden layer with the one below, as a single pass up or down treats them."""
        return [(layers[0], layers[1])]

    def get_partial_topology(self, layers: tuple[Layer, ...], number: int) -> Topology:
        """The pairs up to the hidden layer of this number, which pretraining it needs."""
        *below, top = self.get_pairs(layers)[:number]
        return Topology(top, tuple(below))

    def get_parameter_specs(self, layers: tuple[Layer, ...]) -> dict[str, ParameterSpec]:
        return get_parameter_specs(layers)

    def get_initial_layers(self) -> tuple[Layer, ...]:
        return self.encoding.layer, *self.hidden

    def create_blank_state(self) -> State:
        """A state whose parameters have their constant initial values."""
        return self.set_layers(create_empty_state(self.entropy), self.get_initial_layers())

    def set_layers(self, state: State, layers: Sequence[Layer]) -> State:
        return add_parameters(state, layers, self.get_parameter_specs(tuple(layers)))

    def prepare_state(self, state: State | None, data: Examples) -> State:
        base_name = BASE.get_name("visible")
        if state is not None:
            return state if base_name in state else _add_base(state, data)
        state = _add_base(self.create_blank_state(), data)
        state = self.randomize_weights(state, list(map(get_weights_name, state.layers[1:])))
        return state.with_values({"visible_bias": state[base_name]})

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        topology = self.get_topology(inputs.state.layers)
        requested = inputs.defaults.resolve_single_stage(inputs.requested, topology)
        inputs = inputs._replace(requested=requested)
        return create_contrastive_stage(ContrastiveObjective, topology, inputs)

    def fit_targets(self, y: Any) -> Targets | None:
        return Targets.from_classes(y) if self._uses_labels(y) else None

    def encode_examples(self, store: ModelStore, x: Any, y: Any) -> Examples:
        data = super().encode_examples(store, x, y)
        if not self._uses_labels(y):
            return data
        return replace(data, targets=self.labels.encode_rows(y, len(data), allow_missing=True))

    def _uses_labels(self, y: Any) -> bool:
        return self.accepts_labels and (y is not None or self.task == "classify")

    def get_weight_scale(self, state: State, name: str) -> float:
        layers = [layer for layer in state.layers if layer.name in state.specs[name].axes]
        if not has_unbounded_pair(layers):
            return 0.01
        return min(0.01, 0.3 / sum(math.sqrt(layer.size) for layer in layers))


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledArchitecture(EnergyArchitecture):
    """A restricted Boltzmann machine that classifies."""

    task: ClassVar[Task] = "classify"
    accepts_labels = True
    option_names = ("generative_weight",)

    generative_weight: float

    def get_initial_layers(self) -> tuple[Layer, ...]:
        return *super().get_initial_layers(), self.labels.create_layer("label")

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        topology = self.get_topology(inputs.state.layers)
        joint_fraction = 1 - 1 / (1 + self.generative_weight)
        objective = (
            HybridObjective(topology, joint_fraction, inputs)
            if joint_fraction
            else DiscriminativeObjective(topology, inputs)
        )
        return objective, StackObserver(
            topology, inputs.state, inputs.data, objective.sampler, is_classifier=True
        )


def create_contrastive_stage(
    objective_type: type[ContrastiveObjective], topology: Topology, inputs: TrainingInputs
) -> tuple[Objective, Observer]:
    objective = objective_type(topology, inputs)
    return objective, StackObserver(topology, inputs.state, inputs.data, objective.sampler)


def _add_base(state: State, data: Examples) -> State:
    """Add the biases of independent visible units, from which tempering starts."""
    visible = state.layers[0]
    if (conditioning := get_conditioning(visible)).is_row_dependent:
        rows = data.sample_rows(LENGTH_SAMPLE_ROWS, 0).rows
        median = rows[np.argsort(conditioning.get_group_keys(rows))[len(rows) // 2]]
        state = state.with_role(BASE, {TYPICAL_ROW: median[None].astype(np.float32)})
    base = visible.compute_base_rate_bias(data.compute_mean(), len(data))
    return state.with_array(BASE.create_spec(visible.name, (visible.axis,)), base)
