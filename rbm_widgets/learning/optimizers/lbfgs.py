"""L-BFGS on each batch. SciPy iterates on the host, and the objective runs on the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...backend import Arrays, Backend, Replay, limit_blas_threads
from ...data import Batches
from ...sampling.step_context import StepContext
from ..objectives.base import Objective
from .base import Optimizer

FIRST_ITERATIONS = 10


class Lbfgs(Optimizer):
    name = "lbfgs"
    requires_loss = True

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.evaluation_count = objective.max_iterations

    def record_step(self, backend: Backend, arrays: Arrays, batches: Batches) -> Replay:
        from scipy.optimize import minimize

        def compute_objective(arrays: Arrays) -> Arrays:
            context = StepContext(arrays, batches, self.settings)
            estimate = self.objective.compute_gradient(context)
            gradient = self.objective.penalize_gradient(estimate.gradient, context)
            return {"losses": estimate.losses, **gradient}

        evaluate = backend.record_function(compute_objective, arrays)
        advance = backend.record_step(lambda x: self._advance_counters(x, batches), arrays)
        specs = self.objective.trainable_specs
        sizes = [arrays[name].size for name in specs]
        # A symmetric matrix stores each coupling twice, and each copy has the pair's gradient.
        shares = np.repeat([1 / x.axes.count(x.axes[0]) for x in specs.values()], sizes)
        penalized = shares * np.repeat([x.kind == "weight" for x in specs.values()], sizes)
        bounds = np.repeat([spec.lower_bound for spec in specs.values()], sizes)
        options: dict[str, Any] = {"method": "L-BFGS-B", "jac": True}
        if np.isfinite(bounds).any():
            options["bounds"] = [(low, None) for low in bounds]

        def read_vector(source: Arrays) -> np.ndarray:
            return np.concatenate(
                [backend.read_array(source[n]).ravel() for n in specs], dtype=float
            )

        def split_vector(point: np.ndarray) -> dict[str, np.ndarray]:
            parts = zip(specs, np.split(point, np.cumsum(sizes)[:-1]), strict=True)
            return {name: part.reshape(arrays[name].shape) for name, part in parts}

        def write_vector(point: np.ndarray, start: np.ndarray) -> None:
            shifts = self.objective.compute_bias_shifts(split_vector(point - start), read_array)
            for name, values in split_vector(point).items():
                backend.write_array(arrays[name], values + shifts.get(name, 0))

        def compute_loss(
            point: np.ndarray, start: np.ndarray, l2: float
        ) -> tuple[float, np.ndarray]:
            write_vector(point, start)
            loss = backend.read_array((results := evaluate())["losses"]).mean(dtype=float)
            return loss + l2 / 2 * penalized @ point**2, -shares * read_vector(results)

        def read_array(name: str) -> np.ndarray:
            return backend.read_array(arrays[name])

        @limit_blas_threads()
        def replay_steps(step_count: int) -> None:
            l2 = float(read_array("setting/l2")[0])
            for _ in range(step_count):
                if specs:
                    start, age = read_vector(arrays), min(int(read_array(self._age.name)[0]), 10)
                    iteration_count = min(FIRST_ITERATIONS << age, self.evaluation_count)
                    options["options"] = {"maxiter": iteration_count}
                    write_vector(minimize(compute_loss, start, (start, l2), **options).x, start)
                advance(1)

        return replay_steps
