"""The architectures that are trained by backpropagation."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..backend import Array, Arrays, Backend
from ..data import Examples, LazyRows, Table, Targets, has_missing_values
from ..evaluation import Observer, PerceptronObserver, inference, map_rows
from ..learning import Objective, TrainingInputs
from ..learning.objectives import BackpropObjective
from ..networks import (
    Evidence,
    Topology,
    get_bias_name,
    get_conditioning,
    get_parameter_specs,
    get_weights_name,
)
from ..networks.names import create_bias_spec
from ..settings import Stage
from ..state import ParameterSpec, State, add_prefix
from ..state.roles import FIXED, INPUT_MEAN
from ..training import ModelStore
from ..units import Layer
from .base import Architecture, Task
from .building import add_parameters, create_empty_state


class PretrainedBase(NamedTuple):
    state: State
    #: The topology of one pass up through it.
    topology: Topology


def get_computed_layers(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that have a bias, and weights from the previous one."""
    return [layer for layer in layers if layer.role in ("hidden", "output")]


@dataclass(frozen=True, eq=False, kw_only=True)
class FeedForwardArchitecture(Architecture):
    option_names = "has_shortcuts", "posterior_layers"

    has_shortcuts: bool = False
    #: The layers of a deep Boltzmann machine whose posterior is extra input.
    posterior_layers: tuple[Layer, ...] = ()
    #: Until the model has a state: what it is initialized from, and its `FIXED` arrays.
    base: PretrainedBase | None = None
    initial_fixed: Arrays | None = None

    @abstractmethod
    def _get_later_layers(self) -> tuple[Layer, ...]:
        """Those that follow the constructor's hidden layers, with the output last."""

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        return BackpropObjective(inputs), PerceptronObserver(inputs.state)

    def fit_encoding(self, x: Any, y: Any, store: ModelStore) -> tuple[Self, Table]:
        fitted, table = super().fit_encoding(x, y, store)
        if not store.is_empty:
            return fitted, table
        mean = Examples(fitted.encoding.encode_lazily(table)[0]).compute_mean().astype(np.float32)
        machine = self.base.state.parameters if self.base and self.posterior_layers else {}
        return replace(
            fitted, initial_fixed={INPUT_MEAN: mean, **add_prefix(FIXED.prefix, machine)}
        ), table

    def encode_examples(self, store: ModelStore, x: Any, y: Any) -> Examples:
        arrays = self.initial_fixed or store.read_snapshot().arrays
        rows = self.complete_inputs(self.encoding.encode_lazily(x)[0], arrays, store.backend)
        if self.targets is None:
            return Examples(rows)
        return Examples(rows, self.targets.encode_rows(y, len(rows), allow_missing=False))

    def complete_inputs(self, rows: Any, arrays: Arrays, backend: Backend) -> Any:
        """Fill missing values with their columns' means, or append a DBM's posterior."""
        if isinstance(rows, LazyRows):
            return rows.map_chunks(lambda chunk: self.complete_inputs(chunk, arrays, backend))
        is_incomplete, layers = has_missing_values(rows), self.posterior_layers
        if not layers:
            return np.where(np.isnan(rows), arrays[INPUT_MEAN], rows) if is_incomplete else rows

        def append_posterior(arrays: Arrays, rows: Array) -> Array:
            evidence = Evidence.from_rows(rows, is_incomplete)
            visible, _, *upper = inference.infer_means(
                Topology(layers).bind_arrays(arrays), evidence
            )
            return np.concatenate([visible, *upper], axis=1)

        values = FIXED.select_arrays(arrays)
        specs = {name: ParameterSpec(name, (), "bias") for name in values} | get_parameter_specs(
            layers
        )
        return map_rows(
            append_posterior, State(layers, values, specs), rows, backend, passes=inference.STEPS
        )

    def prepare_state(self, state: State | None, data: Examples) -> State:
        if state is not None:
            return state
        state = self._create_blank_state().with_role(FIXED, self.initial_fixed or {})
        state = self.randomize_weights(
            state, list(map(get_weights_name, get_computed_layers(state.layers)))
        )
        return state if self.base is None else state.with_values(self._convert_base(*self.base))

    def release_initializers(self) -> Self:
        return replace(self, base=None, initial_fixed=None)

    def resize_hidden(self, n_hidden: Any) -> Self:
        if self.base is not None:
            raise ValueError("n_hidden cannot change: this model has the sizes of its base.")
        return super().resize_hidden(n_hidden)

    def get_weight_scale(self, state: State, name: str) -> float:
        """Enough to propagate a signal, unless the surrounding network has already learned one."""
        is_new = self.initial_fixed is not None and self.base is None
        return 1 / math.sqrt(len(state[name])) if is_new else 0.01

    def _create_blank_state(self) -> State:
        visible = self.encoding.layer.drop_parameters()
        computed = self.hidden + self._get_later_layers()
        posteriors = [
            replace(layer.drop_parameters(), name=f"posterior_{n}", role="posterior")
            for n, layer in enumerate(self.posterior_layers[2:], 2)
        ]
        specs: list[ParameterSpec] = []
        for lower, upper in pairwise([visible, *computed]):
            specs += (
                _create_link_spec(get_weights_name(upper), lower, upper),
                create_bias_spec(upper),
            )
            specs += upper.parameter_specs.values()
        pairs = zip(posteriors, computed, strict=False)
        specs += (
            _create_link_spec(f"{source.name}_weights", source, target) for source, target in pairs
        )
        layers = visible, *posteriors, *computed
        for span in self._get_shortcut_spans(layers) if self.has_shortcuts else ():
            inner = get_computed_layers(span[1:-1])
            if any(unit.group_size > 1 for layer in inner for unit in layer.units):
                raise ValueError(
                    "shortcuts=True transforms each unit alone, so hidden units cannot have groups."
                )
            specs += (
                ParameterSpec(f"{x.name}_{n}", (x.name,), "unit")
                for x in inner
                for n in ("tilt", "shift")
            )
            for index, source in enumerate(span):
                for target in get_computed_layers(span[index + 1 :]):
                    spec = _create_link_spec(
                        f"shortcut_{source.name}_to_{target.name}", source, target
                    )
                    if all(spec.axes != other.axes for other in specs):
                        specs.append(spec)
        return add_parameters(create_empty_state(self.entropy), layers, {x.name: x for x in specs})

    def _get_shortcut_spans(self, layers: tuple[Layer, ...]) -> list[tuple[Layer, ...]]:
        """The sequences of layers within which there are shortcuts."""
        return [layers]

    def _convert_base(self, state: State, topology: Topology) -> dict[str, np.ndarray]:
        """The parameters under which each layer computes what it does in the base model."""
        stack, parameters = topology.bind_arrays(state.arrays), dict[str, np.ndarray]()
        machine = (
            Topology(self.posterior_layers).bind_arrays(state.arrays).top
            if self.posterior_layers
            else None
        )
        for n, (layer, pair) in enumerate(
            zip(self.hidden, (*stack.ups, stack.top), strict=True), 1
        ):
            lower, upper, bias = pair.visible, pair.hidden, pair.biases[1]
            if machine is not None:
                lower, upper, bias = *machine.layers[n - 1 : n + 1], machine.biases[n]
            weights = lower.signal(np.ones((1, lower.size), np.float32)).T * pair.weights[0]
            weights, bias = get_conditioning(lower).fold_bias(weights, bias)
            parameters |= {get_weights_name(layer): weights, get_bias_name(layer): bias}
            parameters |= _copy_unit_parameters(layer, upper, state)
            if machine is not None and n > 1:
                parameters[f"posterior_{n}_weights"] = np.ascontiguousarray(weights.T)
        return parameters


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierArchitecture(FeedForwardArchitecture):
    task: ClassVar[Task] = "classify"

    def fit_targets(self, y: Any) -> Targets:
        return Targets.from_classes(y)

    def _get_later_layers(self) -> tuple[Layer, ...]:
        return (self.labels.create_layer("output"),)


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressorArchitecture(ClassifierArchitecture):
    task: ClassVar[Task] = "regress"

    def fit_targets(self, y: Any) -> Targets:
        return Targets.from_numbers(y)


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoencoderArchitecture(FeedForwardArchitecture):
    """The last of `hidden` is the code. The decoder mirrors the others."""

    task: ClassVar[Task] = "encode"

    def get_layer_index(self, layers: Sequence[Layer], number: int) -> int:
        return super().get_layer_index(layers, len(self.hidden) if number == -1 else number)

    def _get_later_layers(self) -> tuple[Layer, ...]:
        output = replace(self.encoding.layer.drop_parameters(), name="output", role="output")
        Topology((output,)).require_energy("reconstruction loss")
        mirrored = enumerate(reversed(self.hidden[:-1]), len(self.hidden) + 1)
        return *(replace(layer, name=f"hidden_{n}") for n, layer in mirrored), output

    def _get_shortcut_spans(self, layers: tuple[Layer, ...]) -> list[tuple[Layer, ...]]:
        return [layers[: len(self.hidden) + 1], layers[len(self.hidden) :]]

    def _convert_base(self, state: State, topology: Topology) -> dict[str, np.ndarray]:
        stack = topology.bind_arrays(state.arrays)
        parameters = super()._convert_base(state, topology)
        for layer, pair in zip(
            self._get_later_layers(), (stack.top, *stack.downs[::-1]), strict=True
        ):
            weights = np.ascontiguousarray(pair.hidden.copies * pair.weights[0].T)
            parameters |= {get_weights_name(layer): weights, get_bias_name(layer): pair.biases[0]}
            parameters |= _copy_unit_parameters(layer, pair.visible, state)
        return parameters


def _create_link_spec(name: str, source: Layer, target: Layer) -> ParameterSpec:
    return ParameterSpec(name, (source.name, target.name), "weight")


def _copy_unit_parameters(layer: Layer, source: Layer, state: State) -> dict[str, np.ndarray]:
    """Backpropagation leaves them as the base learned them."""
    names = zip(layer.parameter_specs, source.parameter_specs, strict=False)
    return {name: state[source_name] for name, source_name in names}
