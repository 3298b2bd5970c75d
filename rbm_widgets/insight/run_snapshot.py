"""A run at one step, measured in NumPy on the host."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backend import get_backend
from ..data import Batches, Examples
from ..evaluation.observers import HiddenLayers, project_filters
from ..learning.schedules import SCHEDULE_STEPS
from ..models import Model
from ..networks import get_weight_matrix
from ..state import State
from ..state.roles import ITERATE
from ..training import Checkpoint, Run, resolve_stage

#: The limits on the rows that units are measured on, and the multiply-adds to aim for.
MAX_ROWS, MIN_ROWS, TARGET_WORK = 500, 50, 2e8


class UnitReport(NamedTuple):
    """One hidden unit, on the encoded scale."""

    #: Its weights, projected to the input through any layers below.
    weights: np.ndarray
    #: Its mean for each of `rows`, in descending order.
    activity: np.ndarray
    rows: np.ndarray


class RunSnapshot:
    def __init__(self, model: Model, checkpoint: Checkpoint) -> None:
        self.state = checkpoint.state
        self.run_state = checkpoint.run_state
        self.history = checkpoint.history
        self.model = model.copy_with_state(self.state)
        self.learner, self.observer, _ = resolve_stage(
            model.architecture, self.run_state.get_inputs(self.state)
        )
        self.objective, self.settings = self.learner.objective, self.learner.settings

    @classmethod
    def from_run(cls, model: Model, run: Run) -> RunSnapshot:
        return cls(model, run.create_checkpoint())

    @cached_property
    def examples(self) -> Examples:
        count = np.clip(int(TARGET_WORK / self.observer.work_per_row), MIN_ROWS, MAX_ROWS)
        return self.run_state.data.sample_rows(count, seed=0)

    @cached_property
    def hidden(self) -> HiddenLayers:
        """The layers whose training has begun."""
        return self.compute_hidden(self.state.arrays)

    def compute_hidden(self, arrays: Mapping[str, np.ndarray]) -> HiddenLayers:
        return self.observer.compute_hidden(arrays, self.examples)

    def report_unit(self, unit: int, layer: int) -> UnitReport:
        means, weights = self.hidden
        order = np.argsort(-(activity := means[layer - 1][:, unit]), kind="stable")
        filters = project_filters(weights[:layer], slice(unit, unit + 1))[0]
        return UnitReport(filters, activity[order], self.examples.rows[order])

    @cached_property
    def initialized_state(self) -> State:
        return self.learner.initialize_state(self.state)

    @cached_property
    def update(self) -> dict[str, np.ndarray]:
        """What a step would add to each trainable parameter, before the decay of its rate."""
        backend = get_backend("numpy")
        state = self.initialized_state
        size = self.objective.batch_size
        batches = Batches(
            self.run_state.data.draw_rows(2 * size, self.run_state.step), backend, seed=0
        )
        batches.seek_row(0, size)
        batches.refill_indices()
        hyperparameters = self.run_state.create_hyperparameters(self.settings)
        hyperparameters[SCHEDULE_STEPS] = np.zeros(1, np.int64)
        arrays = backend.upload_arrays({**state.arrays, **hyperparameters}) | batches.arrays
        self.learner.record_step(backend, arrays, batches)(1)
        before, after = ({**x, **ITERATE.select_arrays(x)} for x in (state.arrays, arrays))
        return {name: after[name] - before[name] for name in self.objective.trainable_specs}

    @property
    def weights_name(self) -> str | None:
        """The name of the lowest trainable weights."""
        return next(
            (n for n, x in self.objective.trainable_specs.items() if x.kind == "weight"), None
        )

    def compute_cosines(self, name: str, count: int) -> np.ndarray:
        """The cosines between the updates of the first `count` units (Cho, Raiko and Ilin 2011).

        Near 1, the units all learn the same feature.
        """
        columns = get_weight_matrix(self.state.layers, name, self.update[name])[:, :count]
        columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-30)
        return columns.T @ columns
