"""Ising spins."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Noise, sigmoid, softplus
from .base import Unit


class Spin(Unit):
    """States -1 and +1."""

    states = (-1, 1)

    def cumulant(self, field: Array) -> Array:
        return softplus(2 * field) - field

    def mean(self, field: Array) -> Array:
        return np.tanh(field)

    def sample(self, field: Array, noise: Noise) -> Array:
        return np.where(noise.uniform(field.shape) < sigmoid(2 * field), 1.0, -1.0)

    def backward(self, field: Array, mean: Array, gradient: Array) -> Array:
        return gradient * (1 - mean * mean)
