"""Rectified units: the exact truncated Gaussian, and the noisy one of Nair and Hinton (2010)."""

from __future__ import annotations

import math
from typing import NoReturn

import numpy as np

from ..backend import Array, Noise, erfcx, normal_cdf, normal_quantile, sigmoid
from .base import Unit

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
#: Below minus this field the direct formulas lose precision, and tail formulas replace them.
_FAR_TAIL = 8


class Relu(Unit):
    """Non-negative states, with base measure exp(-s^2 / 2): N(x, 1) truncated at 0."""

    support = (0, math.inf)

    def cumulant(self, field: Array) -> Array:
        below = erfcx(abs(field) * 0.5**0.5) / 2
        half_square = np.maximum(field, 0) ** 2 / 2
        mass = np.where(field < 0, below, 1 - below * np.exp(-half_square))
        return half_square + np.log(_ROOT_TWO_PI * mass)

    def mean(self, field: Array) -> Array:
        depth = fraction = np.maximum(-field, _FAR_TAIL)
        for n in range(8, 1, -1):  # Laplace's continued fraction
            fraction = depth + n / fraction
        near = np.maximum(field, -_FAR_TAIL)
        return np.where(field < -_FAR_TAIL, 1 / fraction, near + np.exp(-self.cumulant(near)))

    def sample(self, field: Array, noise: Noise) -> Array:
        u = noise.uniform(field.shape)
        near = np.maximum(field - normal_quantile(u * normal_cdf(field)), 0)
        # In the far tail, the log of the survival function is -(rate s + s^2 / 2).
        depth, drop = np.maximum(-field, _FAR_TAIL), -2 * np.log(u)
        rate = depth + 1 / depth
        return np.where(field < -_FAR_TAIL, drop / (rate + np.sqrt(rate * rate + drop)), near)

    def sample_at(self, field: Array, temperature: Array, noise: Noise) -> Array:
        return temperature**0.5 * self.sample(field / temperature**0.5, noise)

    def log_base(self, states: Array) -> Array:
        return -states * states / 2


class NoisyRelu(Unit):
    """max(0, x + N(0, sigmoid(x))). It has no energy, hence no likelihood and no tempering."""

    support = (0, math.inf)
    has_energy = False

    def cumulant(self, field: Array) -> NoReturn:
        raise ValueError('noisy_relu units have no energy. Use "relu", which has.')

    def mean(self, field: Array) -> Array:
        deviation = np.sqrt(sigmoid(field))
        z = np.clip(field / deviation, -30, 30)
        return np.maximum(field * normal_cdf(z) + deviation * np.exp(-z * z / 2) / _ROOT_TWO_PI, 0)

    def sample(self, field: Array, noise: Noise) -> Array:
        return self.sample_at(field, 1.0, noise)

    def sample_at(self, field: Array, temperature: Array, noise: Noise) -> Array:
        return np.maximum(
            field + np.sqrt(temperature * sigmoid(field)) * noise.normal(field.shape), 0
        )
