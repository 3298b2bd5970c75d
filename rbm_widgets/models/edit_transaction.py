"""The copy of a model's state that an edit changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..data import to_host
from ..state import State, apply_edit, resize_layer
from ..training.model_store import EditCalls


class EditTransaction:
    """Keeps the original parameters beside writable ones, and resizes both together."""

    def __init__(self, state: State) -> None:
        self._original, self._is_open = state, True
        self._labels: list[str] = []
        self._calls: EditCalls = []
        #: The parameters after the last of `_calls`.
        self._tracked = state.parameters
        self.state = state.with_values(_copy_parameters(state))

    @property
    def calls(self) -> EditCalls:
        """What has been done, in order. It is empty if nothing has changed."""
        parameters = self.state.parameters.items()
        is_tracked = all(np.array_equal(x, self._tracked[name]) for name, x in parameters)
        return self._calls if is_tracked else [*self._calls, ("edit", {})]

    @property
    def label(self) -> str:
        return ", ".join(self._labels) or "edit"

    def assign_parameter(self, name: str, values: Any) -> None:
        self._require_open()
        target, values = self.state[name], to_host(values)
        if values.shape != target.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"{name} must be numbers of shape {target.shape}, not {values.dtype} of shape "
                f"{values.shape}. To resize a layer, use add_hidden or remove_hidden."
            )
        target[...] = values

    def resize_layer(self, index: int, kept_indices: np.ndarray, added_count: int) -> None:
        layer = self.state.layers[index]
        label = f"{len(kept_indices) + added_count - layer.size:+} {layer.name}"
        self.change_layers(lambda x: resize_layer(x, index, kept_indices, added_count), label)

    def change_layers(self, change: Callable[[State], State], label: str) -> None:
        """Apply `change` to both the edited state and the original."""
        self._require_open()
        before = self.state.parameters
        self._original, state = change(self._original), change(self.state)
        new = {name: x.copy() for name, x in state.parameters.items() if x is not before.get(name)}
        self.state = state.with_values(new)
        for name in new.keys() & before.keys():
            before[name].flags.writeable = False  # a write through an old reference would be lost
        self._labels.append(label)

    @contextmanager
    def track_call(self, method: str, **arguments: Any) -> Iterator[None]:
        """Record that a method of the model makes the changes in this block."""
        calls = self.calls
        yield
        self._calls, self._tracked = [*calls, (method, arguments)], _copy_parameters(self.state)

    def close(self) -> None:
        self._is_open = False
        for values in self.state.parameters.values():
            values.flags.writeable = False

    def create_result(self) -> State:
        for name, values in self.state.parameters.items():
            if not np.isfinite(values).all():
                index = np.argwhere(~np.isfinite(values))[0].tolist()
                raise ValueError(
                    f"{name}{index} is {values[tuple(index)]}, and must be finite. "
                    "Nothing was changed."
                )
        return apply_edit(self._original, _copy_parameters(self.state))

    def _require_open(self) -> None:
        if not self._is_open:
            raise RuntimeError(
                "This edit has ended. Change the model itself, or open another edit."
            )


def _copy_parameters(state: State) -> dict[str, np.ndarray]:
    return {name: values.copy() for name, values in state.parameters.items()}
