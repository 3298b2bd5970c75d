"""Continuous units on the unit interval."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Noise
from .base import Unit

#: For fields closer to 0 than this, the closed forms lose precision and series replace them.
_SMALL = 0.05


class Continuous(Unit):
    """States from 0 to 1, with density proportional to exp(x s)."""

    support = (0, 1)

    def cumulant(self, field: Array) -> Array:
        size = np.maximum(abs(field), _SMALL)
        closed = np.maximum(field, 0) + np.log(-np.expm1(-size) / size)
        return np.where(abs(field) < _SMALL, field / 2 + field**2 / 24 - field**4 / 2880, closed)

    def mean(self, field: Array) -> Array:
        size = np.maximum(abs(field), _SMALL)
        lower = 1 / size + np.exp(-size) / np.expm1(-size)
        closed = np.where(field < 0, lower, 1 - lower)
        return np.where(abs(field) < _SMALL, 0.5 + field / 12 - field**3 / 720, closed)

    def sample(self, field: Array, noise: Noise) -> Array:
        size = np.maximum(abs(field), 1e-10)
        lower = np.minimum(-np.log1p(noise.uniform(field.shape) * np.expm1(-size)) / size, 1)
        return np.where(field < 0, lower, 1 - lower)
