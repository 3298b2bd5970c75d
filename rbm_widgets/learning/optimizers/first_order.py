"""Optimizers that take one gradient step, and keep a running average of their iterates."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ...backend import Array, Arrays, Backend, Replay
from ...data import Batches
from ...networks import Gradient
from ...sampling.step_context import StepContext
from ...state import ArrayRole, StateBuilder
from ...state.roles import ITERATE, STAGE_START, STEP_COUNT
from ..gradients import clip_gradient
from ..objectives.base import Objective
from ..schedules import compute_step_rate
from .base import Optimizer

#: The running average spans at most about this fraction of the stage's steps so far.
AVERAGED_FRACTION = 0.1
SQUARES_DECAY, EPSILON = 0.999, 1e-8


class FirstOrderOptimizer(Optimizer):
    #: The role of each parameter's momentum, which exists only if `momentum` is not 0.
    momentum_role: ClassVar[ArrayRole]
    #: The role of each parameter's squared gradients, if the rule has them.
    squares_role: ClassVar[ArrayRole | None] = None

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self._roles = self.squares_role, self.momentum_role if self.settings.momentum else None
        if self.settings.momentum:
            self.momentum_names = list(map(self.momentum_role.get_name, objective.trainable_specs))

    @abstractmethod
    def compute_direction(
        self, gradient: Array, momentum: Array, age: Array, squares: Array, velocity: Array
    ) -> Array:
        """The update at a rate of 1. It writes `squares` and `velocity`; `age` counts from 1."""

    def create_arrays(self, builder: StateBuilder) -> None:
        super().create_arrays(builder)
        for name, spec in self.objective.trainable_specs.items():
            values = builder.state[name]
            if self.settings.averaging:
                builder.declare_array(ITERATE.create_spec(name, spec.axes), values)
            for role in filter(None, self._roles):
                builder.declare_array(role.create_spec(name, spec.axes), np.zeros_like(values))

    def record_step(self, backend: Backend, arrays: Arrays, batches: Batches) -> Replay:
        def run_step(arrays: Arrays) -> None:
            self.objective.run_update(self._update_iterate, arrays, batches)
            _average_iterates(arrays)
            self.objective.update_derived_parameters(arrays)
            self._advance_counters(arrays, batches)

        return backend.record_step(run_step, arrays)

    def _update_iterate(self, context: StepContext) -> None:
        objective = self.objective
        estimate = objective.compute_gradient(context)
        gradient = objective.penalize_gradient(estimate.gradient, context)
        gradient = objective.precondition_gradient(gradient, estimate)
        update = objective.convert_update(self._apply_rule(gradient, context), estimate, context)
        rate = compute_step_rate(context)
        for name, change in update.items():
            context.iterate[name][...] += rate * change
        objective.apply_constraints(estimate, context)

    def _apply_rule(self, gradient: Gradient, context: StepContext) -> Gradient:
        hyperparameters, directions = context.hyperparameters, {}
        if self.settings.max_grad_norm and gradient:
            gradient = clip_gradient(gradient, hyperparameters.max_grad_norm)
        age = (context.arrays[self._age.name] + 1).astype(hyperparameters.l2.dtype)
        for name, values in gradient.items():
            moments = (role and context.arrays[role.get_name(name)] for role in self._roles)
            direction = self.compute_direction(values, hyperparameters.momentum, age, *moments)
            is_weight = self.objective.trainable_specs[name].kind == "weight"
            directions[name] = direction if is_weight else hyperparameters.bias_rate * direction
        return directions


class Sgd(FirstOrderOptimizer):
    """u <- momentum u + g."""

    name = "sgd"
    momentum_role = ArrayRole("sgd_velocity", on_edit="zero")

    def compute_direction(
        self, gradient: Array, momentum: Array, age: Array, squares: Array, velocity: Array
    ) -> Array:
        if velocity is None:
            return gradient
        velocity[...] = momentum * velocity + gradient
        return velocity


class Adam(FirstOrderOptimizer):
    """The running mean of g over the root of the running mean of g^2 (Kingma and Ba 2015)."""

    name = "adam"
    momentum_role = ArrayRole("adam_mean", on_edit="zero")
    squares_role = ArrayRole("adam_squares", on_edit="zero")

    def compute_direction(
        self, gradient: Array, momentum: Array, age: Array, squares: Array, velocity: Array
    ) -> Array:
        squares[...] = SQUARES_DECAY * squares + (1 - SQUARES_DECAY) * gradient * gradient
        correction = np.sqrt(-np.expm1(age * math.log(SQUARES_DECAY)))
        if velocity is not None:
            gradient = velocity[...] = momentum * velocity + (1 - momentum) * gradient
            correction = correction / -np.expm1(age * np.log(momentum))
        return gradient * correction / (np.sqrt(squares) + EPSILON)


class AdaGrad(Sgd):
    """SGD on g / sqrt(sum of g^2) (Duchi, Hazan and Singer 2011)."""

    name = "adagrad"
    momentum_role = ArrayRole("adagrad_velocity", on_edit="zero")
    squares_role = ArrayRole("adagrad_squares", on_edit="zero")

    def compute_direction(
        self, gradient: Array, momentum: Array, age: Array, squares: Array, velocity: Array
    ) -> Array:
        squares += gradient * gradient
        scaled = gradient / (np.sqrt(squares) + EPSILON)
        return super().compute_direction(scaled, momentum, age, squares, velocity)


def _average_iterates(arrays: Arrays) -> None:
    if iterates := ITERATE.select_arrays(arrays):
        averaging = arrays["setting/averaging"]
        age = (arrays[STEP_COUNT] - arrays[STAGE_START]).astype(averaging.dtype)
        weight = np.maximum(1 - averaging, 1 / (1 + AVERAGED_FRACTION * age))
        for name, iterate in iterates.items():
            arrays[name][...] += weight * (iterate - arrays[name])
