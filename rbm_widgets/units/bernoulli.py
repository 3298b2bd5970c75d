"""Binary units."""

from __future__ import annotations

from ..backend import Array, Noise, sigmoid, softplus
from .base import Unit


class Bernoulli(Unit):
    """States 0 and 1. Data between them are probabilities, from which states are drawn."""

    states = (0, 1)

    def cumulant(self, field: Array) -> Array:
        return softplus(field)

    def mean(self, field: Array) -> Array:
        return sigmoid(field)

    def sample(self, field: Array, noise: Noise) -> Array:
        return noise.uniform(field.shape) < self.mean(field)

    def backward(self, field: Array, mean: Array, gradient: Array) -> Array:
        return gradient * mean * (1 - mean)

    def observe(self, values: Array, noise: Noise) -> Array:
        return values if values.dtype == bool else noise.uniform(values.shape) < values
