"""Where a model's state is: in host memory, or on the device of the run that trains it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Protocol

from ..backend import Backend, check_device, get_backend
from ..state import State
from .device_state import DeviceState
from .fair_lock import FairLock
from .history import History

#: The methods that an edit called, with their arguments. "edit" stands for direct assignments.
type EditCalls = Sequence[tuple[str, Mapping[str, Any]]]


class StoreListener(Protocol):
    """All that a store knows of a run."""

    def validate_state(self, state: State) -> None:
        """Raise if the run's settings do not support a state."""

    def handle_edit(self, label: str, calls: EditCalls) -> AbstractContextManager[None]:
        """The context in which an edited state replaces the current one."""

    def release_device(self) -> None: ...

    def invalidate_frame(self) -> None: ...

    def pause(self, message: str = "") -> None: ...


class ModelStore:
    """Reading needs no lock. Everything else needs `lock`."""

    def __init__(
        self, state: State | None = None, history: History | None = None, device: str = "auto"
    ) -> None:
        self.lock = FairLock()
        #: The scores of all of the model's training.
        self.history = history or History()
        #: As it was requested, so perhaps "auto".
        self.device = device
        self.listeners: weakref.WeakSet[StoreListener] = weakref.WeakSet()
        self.callback_threads: set[int] = set()
        self._source: State | DeviceState | None = state

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the state and the history, and no run."""
        state = None if self.is_empty else self.read_state()
        return ModelStore, (state, self.history.copy_until(), self.device)

    @property
    def is_empty(self) -> bool:
        return self._source is None

    @property
    def layers(self) -> tuple[Any, ...]:
        return self.require_state().layers

    @property
    def backend(self) -> Backend:
        return get_backend(self.device)

    def read_snapshot(self) -> State:
        """The parameters and the chains of one step. It never waits for a burst."""
        source = self.require_state()
        return source if isinstance(source, State) else source.read_snapshot()

    def read_state(self) -> State:
        """All arrays, the optimizer's included."""
        source = self.require_state()
        return source if isinstance(source, State) else source.read_state()

    def has_source(self, source: DeviceState | None) -> bool:
        return source is not None and self._source is source

    def set_state(self, source: State | DeviceState) -> None:
        self._source = source

    def set_device(self, device: str) -> None:
        check_device(device)
        if device != "auto":
            get_backend(device)  # an unusable device fails here, before anything changes
        with self.lock:
            for listener in list(self.listeners):
                listener.release_device()
            self.device = device

    def commit_edit(self, state: State, label: str, calls: EditCalls) -> None:
        """Replace the state, unless the settings of some run do not support the new one."""
        for listener in (listeners := list(self.listeners)):
            listener.validate_state(state)
        with ExitStack() as stack:
            for listener in listeners:
                stack.enter_context(listener.handle_edit(label, calls))
            self.set_state(state)

    def require_no_edit(self, action: str) -> None:
        """Raise if this thread is inside an edit."""
        if self.lock.is_owned:
            raise RuntimeError(
                f"Cannot {action} inside an edit, which blocks training. End the block first."
            )

    def require_unblocked(self, action: str) -> None:
        """Raise if training is waiting for this thread, which therefore cannot wait for it."""
        self.require_no_edit(action)
        if threading.get_ident() in self.callback_threads:
            raise RuntimeError(f"Cannot {action} inside a callback, which training waits for.")

    def require_state(self) -> State | DeviceState:
        if (source := self._source) is None:
            raise ValueError(
                "The model has no parameters yet, since their shape comes from the data. "
                "Call fit(x), or create a Trainer for it."
            )
        return source
