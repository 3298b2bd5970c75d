"""Everything that a run keeps on its device. It alone decides when a step is recorded again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..backend import Backend
from ..data import Batches
from ..evaluation import Monitor
from ..evaluation.validator import Validator
from ..state.roles import NOISE_KEY, ROW_COUNT
from .device_state import DeviceState
from .frames import FrameSampler
from .model_store import ModelStore
from .run_state import RunState
from .stages import StagePlan
from .validation import LIGHT_BUDGET, THOROUGH_BUDGET

#: The minimum and the maximum factor on a burst's duration.
LIVE_BURST_FACTORS, FIT_BURST_FACTORS = (1, 3), (5, 20)


class DeviceData(NamedTuple):
    """What depends on the data alone, and so outlasts a recorded step."""

    backend: Backend
    batches: Batches
    monitor: Monitor
    validator: Validator


class DeviceExecutor:
    def __init__(
        self, store: ModelStore, get_backend: Callable[[], Backend], *, is_live: bool
    ) -> None:
        self.frame_sampler, self.is_compiling = FrameSampler(), False
        self.on_update: Callable[[], None] = lambda: None
        self._store, self._get_backend, self._is_live = store, get_backend, is_live
        self._state: DeviceState | None = None
        self._data: DeviceData | None = None

    @property
    def is_loaded(self) -> bool:
        """Whether the model's current state is the one on this device."""
        return self._store.has_source(self._state)

    @property
    def data(self) -> DeviceData:
        assert self._data is not None
        return self._data

    def load_state(self, plan: StagePlan, run_state: RunState) -> DeviceState:
        """The model's state on the device, which the store reads from then on."""
        if self._state is None or not self.is_loaded:
            self._state = self.upload_state(plan, run_state)
            self._store.set_state(self._state)
        return self._state

    def upload_state(self, plan: StagePlan, run_state: RunState) -> DeviceState:
        """Copy the state to the device, and measure that copy. The store is not changed."""
        self._state = None
        with self.report_compiling():
            state = plan.learner.initialize_state(self._store.read_state())
            backend, batches, monitor, validator = self._data = self._data or self._upload_data(
                run_state
            )
            batches.seek_row(int(state[ROW_COUNT][0]), plan.learner.objective.batch_size)
            hyperparameters = run_state.create_hyperparameters(plan.learner.settings)
            uploaded = DeviceState(state, plan.learner, batches, hyperparameters, backend)
            monitor.attach_observer(plan.observer, uploaded.committed)
            validator.attach_observer(plan.observer, state, uploaded.committed)
        uploaded.scale_bursts(*LIVE_BURST_FACTORS if self._is_live else FIT_BURST_FACTORS)
        return uploaded

    def write_hyperparameters(self, hyperparameters: Mapping[str, np.ndarray]) -> None:
        if self._state is not None:
            self._state.write_hyperparameters(hyperparameters)
        self.frame_sampler.is_stale = True

    def unload_state(self) -> None:
        """Return the state to the host. The next burst records the step again."""
        if self.is_loaded:
            self._store.set_state(self._store.read_state())
        self._state, self.frame_sampler.is_stale = None, True

    def release_device(self) -> None:
        """Keep nothing on the device, not even the data."""
        self.unload_state()
        self._data = None

    @contextmanager
    def report_compiling(self) -> Iterator[None]:
        self.is_compiling = True
        self.on_update()
        try:
            yield
        finally:
            self.is_compiling = False

    def _upload_data(self, run_state: RunState) -> DeviceData:
        state, data, backend = self._store.read_snapshot(), run_state.data, self._get_backend()
        visible, seed = state.layers[0], int(state[NOISE_KEY][0])
        is_only_plotted = self._is_live and not run_state.has_early_stopping
        budget = LIGHT_BUDGET if is_only_plotted else THOROUGH_BUDGET
        return DeviceData(
            backend,
            Batches(data, backend, seed),
            Monitor(data, visible, backend, seed),
            Validator(data, visible, budget, backend, seed),
        )
