"""The schedules of the learning rate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backend import Array, logsumexp
from ..sampling.step_context import StepContext

#: The arrays that hold the rate before its decay, and the steps since the decay began.
LEARNING_RATE, SCHEDULE_STEPS = "schedule/rate", "schedule/steps"
#: The steps after which the rate of a run with no length has fallen by a factor of sqrt(2).
SQRT_DECAY_STEPS = 5_000
#: The fraction by which the adaptive rate moves at each step, and by which it is varied to choose
#: the direction. Rates only 1% apart would differ by less than the rounding error.
ADAPTATION_FRACTION, PROBE_FRACTION = 0.01, 0.5
ADAPTIVE_RATE_BOUNDS = 1e-6, 1.0


class Decay(NamedTuple):
    """After n steps the rate is multiplied by (1 - linear n) / sqrt(1 + inverse_sqrt n)."""

    linear: Array
    inverse_sqrt: Array

    @classmethod
    def from_schedule(cls, schedule: str, length: int | None) -> Decay:
        if schedule != "decay":
            return cls(0.0, 0.0)
        return cls(0.0, 1 / SQRT_DECAY_STEPS) if length is None else cls(1 / max(length, 1), 0.0)

    def compute_factor(self, steps: Array) -> Array:
        return np.maximum(1 - self.linear * steps, 0) / np.sqrt(1 + self.inverse_sqrt * steps)


def compute_step_rate(context: StepContext) -> Array:
    """The learning rate of this step, after its decay."""
    rate, values = context.arrays[LEARNING_RATE], context.hyperparameters
    steps = context.arrays[SCHEDULE_STEPS].astype(rate.dtype)
    return rate * Decay(values.linear_decay, values.sqrt_decay).compute_factor(steps)


def adapt_rate(rate: Array, compute_free_energies: Callable[[Array], Sequence[Array]]) -> Array:
    """Move the rate in the direction that raises the likelihood (Cho, Raiko and Ilin 2011).

    `compute_free_energies(rate)` gives those of the next batch and of the chains, after a step at
    that rate. The chains are samples of the model before it, so they estimate the change in log Z.
    """
    data_before, chains_before = compute_free_energies(0 * rate)

    def estimate_gain(factor: float) -> Array:
        data, chains = compute_free_energies(factor * rate)
        return (data_before - data).mean(axis=0, keepdims=True) - logsumexp(chains_before - chains)

    is_rising = estimate_gain(1 + PROBE_FRACTION) >= estimate_gain(1 - PROBE_FRACTION)
    higher, lower = (1 + ADAPTATION_FRACTION) * rate, (1 - ADAPTATION_FRACTION) * rate
    return np.clip(np.where(is_rising, higher, lower), *ADAPTIVE_RATE_BOUNDS)
