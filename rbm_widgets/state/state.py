"""An immutable set of named host arrays, and the layers that they describe."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .roles import STEP_COUNT
from .specs import ArrayRole, ArraySpec, ParameterSpec, Spec


@dataclass(frozen=True)
class State:
    """The order of the parameters is significant: their random initial values are seeded by it."""

    layers: tuple[Any, ...]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    specs: Mapping[str, Spec] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    @cached_property
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        return {name: spec for name, spec in self.specs.items() if isinstance(spec, ParameterSpec)}

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return {name: self.arrays[name] for name in self.parameter_specs}

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {n: self.arrays[n] for n, x in self.parameter_specs.items() if x.kind == "weight"}

    @cached_property
    def weight_count(self) -> int:
        return sum(values.size for values in self.weights.values())

    @property
    def step_count(self) -> int:
        return int(self[STEP_COUNT][0])

    def with_layers(self, layers: tuple[Any, ...]) -> State:
        return replace(self, layers=layers)

    def with_array(self, spec: Spec, values: np.ndarray) -> State:
        """Add an array, or replace one."""
        name = spec.name
        return State(self.layers, {**self.arrays, name: values}, {**self.specs, name: spec})

    def with_role(self, role: ArrayRole, arrays: Mapping[str, np.ndarray]) -> State:
        """Add arrays, given by their full names, that have a role and run over no layer."""
        state = self
        for subject, values in role.select_arrays(arrays).items():
            state = state.with_array(role.create_spec(subject), values)
        return state

    def with_values(self, values: Mapping[str, np.ndarray]) -> State:
        """Replace the values of existing arrays."""
        return replace(self, arrays={**self.arrays, **values})

    def select_arrays(self, predicate: Callable[[Spec], bool]) -> State:
        specs = {name: spec for name, spec in self.specs.items() if predicate(spec)}
        return State(self.layers, {name: self[name] for name in specs}, specs)

    def select_roles(self, predicate: Callable[[ArrayRole], bool]) -> State:
        """The parameters, and the other arrays whose role passes the test."""
        return self.select_arrays(lambda x: not isinstance(x, ArraySpec) or predicate(x.role))

    def resize_axis(self, axis: str, kept_indices: np.ndarray, added_count: int) -> State:
        """Keep these entries along a layer's axis of every array, and append initial values."""

        def resize_array(values: np.ndarray, spec: Spec) -> np.ndarray:
            fill = spec.initial_value if isinstance(spec, ParameterSpec) else 0
            for index in (index for index, name in enumerate(spec.axes) if name == axis):
                padding = [(0, added_count * (n == index)) for n in range(len(spec.axes))]
                values = np.pad(values.take(kept_indices, index), padding, constant_values=fill)
            return values

        return self.with_values({n: resize_array(x, self.specs[n]) for n, x in self.arrays.items()})
