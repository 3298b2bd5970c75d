"""Gaussian units in the form of Cho, Ilin and Raiko (2011)."""

from __future__ import annotations

import math

import numpy as np

from ..backend import Array, Noise
from ..state import ParameterSpec
from .base import Unit


class Gaussian(Unit):
    """Real states, with energy (s - b)^2 / 2 var - s (W h) / var, so that s ~ N(b + W h, var).

    Parameters
    ----------
    learn_variance : bool, default=True
        Whether each visible unit learns its variance. It starts at 1, that of the standardized
        data. Hidden units keep it at 1.
    min_variance : float
        The lower bound on a learned variance.
    """

    log_variance: Array = None
    #: The exponent of the base measure. It is 1 except during tempering.
    sharpness: Array = 1.0

    def __init__(self, learn_variance: bool = True, min_variance: float = 0.01) -> None:
        if not 0 < min_variance <= 1:
            raise ValueError(f"min_variance must be above 0 and at most 1, not {min_variance!r}.")
        self.parameters = {"log_variance": math.log(min_variance)} if learn_variance else {}

    @property
    def variance(self) -> Array:
        return 1.0 if self.log_variance is None else np.exp(self.log_variance)

    def cumulant(self, field: Array) -> Array:
        spread = 2 * math.pi * self.variance / self.sharpness
        return (self.signal(field) * self.mean(field) + np.log(spread)) / 2

    def mean(self, field: Array) -> Array:
        return field / self.sharpness

    def sample(self, field: Array, noise: Noise) -> Array:
        return self.sample_at(field, 1.0, noise)

    def sample_at(self, field: Array, temperature: Array, noise: Noise) -> Array:
        deviation = (temperature * self.variance / self.sharpness) ** 0.5
        return self.mean(field) + deviation * noise.normal(field.shape)

    def log_base(self, states: Array) -> Array:
        return -self.sharpness * states * self.signal(states) / 2

    def signal(self, states: Array) -> Array:
        return states if self.log_variance is None else states / self.variance

    def backward(self, field: Array, mean: Array, gradient: Array) -> Array:
        return gradient

    def get_parameter_specs(self, role: str) -> tuple[ParameterSpec, ...]:
        """A hidden unit's variance would only rescale its weights."""
        return super().get_parameter_specs(role) if role == "visible" else ()

    def statistics(self, states: Array, field: Array) -> dict[str, Array]:
        return {"log_variance": self.signal(states) * (states / 2 - field)}

    def compute_cumulant_gradient(self, field: Array) -> dict[str, Array]:
        return {"log_variance": (1 - self.signal(field) * field) / 2}

    def energy_origin(self, bias: Array) -> Array:
        return bias * self.signal(bias) / 2

    def tempered(self, position: Array) -> Unit:
        if self.log_variance is None:
            return self
        return self.bound(sharpness=position + (1 - position) * self.variance)

    def bias_for(self, mean: np.ndarray) -> np.ndarray:
        return np.ravel(mean * self.sharpness)

    def __repr__(self) -> str:
        if not self.parameters:
            return "Gaussian(learn_variance=False)"
        floor = f"{math.exp(self.parameters['log_variance']):.12g}"
        return "Gaussian()" if floor == "0.01" else f"Gaussian(min_variance={floor})"
