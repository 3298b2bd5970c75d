"""A state on a device, with the recorded step that trains it."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import partial

import numpy as np

from ..backend import Arrays, Backend, BurstSizer
from ..data import Batches
from ..learning import Learner
from ..state import ParameterSpec, Spec, State, add_prefix, select_prefix
from ..state.roles import ITERATE

#: Training has diverged if a weight exceeds the largest initial one by this much.
DIVERGENCE_MARGIN = 100.0
#: The size of a state that is committed in a small fraction of a burst's time.
REFERENCE_SIZE = 2_000_000


class DivergenceError(ArithmeticError):
    """Training diverged. The model keeps its last finite parameters."""


class DeviceState:
    """Trains a working copy of a state, and commits it after each burst unless it has diverged.

    Readers see only the `committed` arrays.
    """

    def __init__(
        self,
        state: State,
        learner: Learner,
        batches: Batches,
        hyperparameters: Mapping[str, np.ndarray],
        backend: Backend,
    ) -> None:
        def is_written(spec: Spec) -> bool:
            if isinstance(spec, ParameterSpec):
                return spec.kind != "weight" or spec.name in learner.objective.trainable_specs
            return not spec.role.is_constant

        self.layers, self.burst_sizer, self.is_recorded = state.layers, BurstSizer(), False
        self._initial = state
        self._learner = learner
        self._backend = backend
        self._batches = batches
        self._lock = threading.Lock()
        #: The arrays that have been copied to the host since the last burst.
        self._host_cache: dict[str, np.ndarray] = {}
        self.committed = backend.upload_arrays(state.arrays)
        self._working = backend.upload_arrays(state.select_arrays(is_written).arrays)
        self._hyperparameters = backend.upload_arrays(hyperparameters)
        limit = DIVERGENCE_MARGIN + max(float(abs(x).max()) for x in state.weights.values())
        guard = {"guard/limit": np.full(1, limit), "guard/is_finite": np.ones(1, bool)}
        self._guard = backend.upload_arrays(guard)

    def record_step(self) -> None:
        """Compile the step. The state can be measured before that."""
        backend, working, batches = self._backend, self._working, self._batches
        arrays = self.committed | working | self._hyperparameters | batches.arrays
        self._step = self._learner.record_step(backend, arrays, batches)
        both = add_prefix("working", working) | add_prefix("committed", self.committed)
        specs = [x for x in self._initial.parameter_specs.values() if x.name in working]
        self._commit = backend.record_step(partial(_commit_if_finite, specs), both | self._guard)
        self.is_recorded = True

    def scale_bursts(self, min_factor: float, max_factor: float) -> None:
        """Committing a large state takes longer, so its bursts are longer."""
        size = sum(array.size for array in self._working.values())
        self.burst_sizer.duration_factor = min(max(size / REFERENCE_SIZE, min_factor), max_factor)

    def train_burst(self, max_steps: int) -> int:
        """Return the number of steps taken."""
        step_count = min(max_steps, self.burst_sizer.steps, self._batches.refill_indices())
        self.burst_sizer.run_burst(self._step, step_count)
        with self._lock:
            self._host_cache = {}
            self._commit(1)
        if not self._backend.read_array(self._guard["guard/is_finite"])[0]:
            raise DivergenceError
        self._batches.rows_consumed += step_count * self._batches.size
        return step_count

    def write_hyperparameters(self, hyperparameters: Mapping[str, np.ndarray]) -> None:
        for name, value in hyperparameters.items():
            self._backend.write_array(self._hyperparameters[name], value)
        self.burst_sizer.steps = 1  # the change shows at once, and divergence is caught early

    def write_state(self, state: State) -> None:
        """Continue from `read_state` with some new values, under the same recorded step."""
        with self._lock:
            for name in self._working:
                if state[name] is not self._host_cache.get(name):
                    for arrays in self._working, self.committed:
                        self._backend.write_array(arrays[name], state[name])
            self._host_cache = {}

    def read_hyperparameter(self, name: str) -> float:
        return float(self._backend.read_array(self._hyperparameters[name])[0])

    def read_snapshot(self) -> State:
        return self._read_arrays(self._initial.select_roles(lambda role: role.is_in_snapshot))

    def read_state(self) -> State:
        return self._read_arrays(self._initial)

    def _read_arrays(self, template: State) -> State:
        with self._lock:
            names = template.arrays.keys() & self._working.keys()
            for name in names - self._host_cache.keys():
                self._host_cache[name] = self._backend.read_array(self.committed[name])
            return template.with_values({name: self._host_cache[name] for name in names})


def _commit_if_finite(specs: list[ParameterSpec], arrays: Arrays) -> None:
    """A NaN field samples as 0, so the parameters are checked, not the chains."""
    working, is_finite = select_prefix("working", arrays), arrays["guard/is_finite"]
    for spec in specs:
        largest = abs(working.get(ITERATE.get_name(spec.name), working[spec.name]))
        while largest.ndim > 1:
            largest = largest.max(axis=-1)
        limit = arrays["guard/limit"] if spec.kind == "weight" else 1e30
        is_finite &= largest.max(axis=0, keepdims=True) < limit
    for name, values in working.items():
        committed = arrays[f"committed/{name}"]
        committed[...] = np.where(is_finite, values, committed)
