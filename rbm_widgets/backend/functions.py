"""Functions that NumPy lacks, written so that every back end can run them without overflow."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .eager import Array
from .trace import Traced

_SMALLEST_TAIL = 1e-36
#: The range of log(-log(tail)), in which the normal quantile is nearly a polynomial.
_QUANTILE_DOMAIN = math.log(-math.log(0.5)), math.log(-math.log(_SMALLEST_TAIL))


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + np.exp(np.minimum(-x, 80)))


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    if isinstance(x, Traced):
        return x.softplus()
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def logsumexp(x: Array, axis: int = -1) -> Array:
    """log(sum(exp(x))) along an axis, which is kept with length 1."""
    maximum = x.max(axis=axis, keepdims=True)
    return maximum + np.log(np.exp(x - maximum).sum(axis=axis, keepdims=True))


def erfcx(x: Array) -> Array:
    """exp(x^2) erfc(x) for x >= 0, to a relative error of 1e-9 in float64."""
    return evaluate_polynomial(1 - 4 / (x + 2), _get_erfcx_coefficients()) / (1 + 2 * x)


def normal_cdf(x: Array) -> Array:
    """The standard normal distribution function, with a precise lower tail."""
    tail = erfcx(abs(x) * 0.5**0.5) * np.exp(-x * x / 2) / 2
    return np.where(x < 0, tail, 1 - tail)


def normal_quantile(p: Array) -> Array:
    """The inverse of `normal_cdf` for p from 1e-36 to 1 - 1e-7, to an error of 1e-7 in float64."""
    log_tail = np.log(np.clip(np.minimum(p, 1 - p), _SMALLEST_TAIL, 0.5))
    low, high = _QUANTILE_DOMAIN
    position = (np.log(-log_tail) - (low + high) / 2) * (2 / (high - low))
    distance = evaluate_polynomial(position, _get_quantile_coefficients())
    return np.where(p < 0.5, -distance, distance)


def evaluate_polynomial(x: Array, coefficients: list[float]) -> Array:
    """Horner's rule, with the constant term first. A long one runs as two halves, which overlap."""
    if len(coefficients) > 8:
        square = x * x
        return evaluate_polynomial(square, coefficients[::2]) + x * evaluate_polynomial(
            square, coefficients[1::2]
        )
    total: Array = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _fit_chebyshev(function: Callable[[Array], Array], degree: int) -> list[float]:
    """The power series of the Chebyshev interpolant of a function on [-1, 1]."""
    chebyshev = np.polynomial.chebyshev
    return [float(c) for c in chebyshev.cheb2poly(chebyshev.chebinterpolate(function, degree))]


@cache
def _get_erfcx_coefficients() -> list[float]:
    from scipy import special

    def compute_scaled_erfcx(position: np.ndarray) -> Array:
        x = 4 / (1 - position) - 2
        return special.erfcx(x) * (1 + 2 * x)

    return _fit_chebyshev(compute_scaled_erfcx, 14)


@cache
def _get_quantile_coefficients() -> list[float]:
    from scipy import special

    def compute_distance(position: np.ndarray) -> Array:
        return -special.ndtri_exp(-np.exp(np.interp(position, (-1, 1), _QUANTILE_DOMAIN)))

    return _fit_chebyshev(compute_distance, 12)
