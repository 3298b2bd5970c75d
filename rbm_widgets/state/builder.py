"""Transitions of a state: for new settings, an edit, a resize and a new stage."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .roles import NOISE_KEY, STAGE_START, STEP_COUNT
from .specs import ArraySpec, Spec
from .state import State


class StateBuilder:
    """Builds the `state` that a learner needs, from the lasting arrays of `previous`."""

    def __init__(self, previous: State) -> None:
        self.previous, self.seed = previous, int(previous[NOISE_KEY][0])
        self.state = previous.select_roles(lambda role: role.lifetime in ("model", "stage"))

    def declare_array(self, spec: Spec, initial: np.ndarray) -> None:
        """Keep the previous array if it has this shape, and otherwise start from `initial`."""
        previous = self.previous.arrays.get(spec.name, initial)
        self.set_array(spec, previous if previous.shape == initial.shape else initial)

    def set_array(self, spec: Spec, values: np.ndarray) -> None:
        self.state = self.state.with_array(spec, values)

    def edit_parameter(self, name: str, values: np.ndarray) -> None:
        self.previous = apply_edit(self.previous, {name: values})
        self.state = apply_edit(self.state, {name: values})


def apply_edit(state: State, parameters: Mapping[str, np.ndarray]) -> State:
    """Replace parameters. Each changed entry is copied to its iterate, and its moments zeroed."""
    is_changed = {name: values != state[name] for name, values in parameters.items()}
    updates, state = dict(parameters), state.select_roles(lambda role: role.on_edit != "drop")
    for name, spec in state.specs.items():
        if isinstance(spec, ArraySpec) and spec.role.on_edit != "keep" and spec.subject in updates:
            new = parameters[spec.subject] if spec.role.on_edit == "copy" else 0
            old = state[name]
            updates[name] = np.where(is_changed[spec.subject], new, old).astype(old.dtype)
    return state.with_values(updates)


def resize_layer(state: State, index: int, kept_indices: np.ndarray, added_count: int) -> State:
    """Keep these units of a layer, and add some with initial parameters and optimizer state."""
    layers = list(state.layers)
    layers[index] = layers[index].resize_units(kept_indices, added_count)
    if added_count:
        state = state.select_roles(lambda role: not role.is_reset_on_growth)
    state = state.resize_axis(layers[index].name, kept_indices, added_count)
    return state.with_layers(tuple(layers))


def restart_stage(state: State) -> State:
    """The state for a new stage, whose optimizer and running average start again."""
    state = state.select_roles(lambda role: role.lifetime in ("model", "chains"))
    return state.with_values({STAGE_START: state[STEP_COUNT]})
