"""Keep Z finite when both layers are unbounded.

Gaussian or rectified units on both sides of the weights have a quadratic energy. It has a minimum
while every singular value of W / sigma is below 1; above that, chains diverge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..backend import Array
from ..networks import Gradient, Network, get_conditioning
from ..units import Layer

SQUARING_COUNT = 5
POWER = 2 * 2**SQUARING_COUNT
#: Singular values up to this are clipped individually. Above it, all are scaled down first.
MAX_CLIPPED_VALUE = 1.02
VARIANCE_NAME = "visible_log_variance"


def has_unbounded_pair(layers: Sequence[Layer]) -> bool:
    """Whether the lowest two layers are unbounded. A row's length bounds its word counts."""
    if len(layers) < 2 or layers[0].is_bounded or layers[1].is_bounded:
        return False
    return not get_conditioning(layers[0]).is_row_dependent


def scale_gradient(network: Network, gradient: Gradient) -> Gradient:
    """The gradient by W / sigma and log sigma^2, so that the limit on one leaves the other free.

    At a fixed W, shrinking sigma would evade the limit, and the variances would collapse.
    """
    if not _is_scaled(network, gradient):
        return gradient
    by_weights = gradient[name := network.connections[0].name]
    through_weights = (network.weights[0] * by_weights).sum(axis=1) / 2
    return gradient | {
        name: by_weights * _compute_sigma(network),
        VARIANCE_NAME: gradient[VARIANCE_NAME] + through_weights,
    }


def unscale_update(network: Network, update: Gradient) -> Gradient:
    """An update of W / sigma and log sigma^2 as an update of the stored parameters."""
    if not _is_scaled(network, update):
        return update
    through_variance = network.weights[0] * update[VARIANCE_NAME][:, None] / 2
    name = network.connections[0].name
    return update | {name: update[name] * _compute_sigma(network) + through_variance}


def clip_singular_values(network: Network) -> Array:
    """The weights with each singular value s of W / sigma mapped to s (1 - s^64 / 65) < 0.985.

    Values below 0.9 hardly change. Matrix powers compute it without a decomposition.
    """
    scaled = network.weights[0] / _compute_sigma(network)
    is_tall = len(scaled) >= scaled.shape[1]
    power = scaled.T @ scaled if is_tall else scaled @ scaled.T
    log_norm = 0  # the true power is `power` times exp(log_norm)
    for _ in range(SQUARING_COUNT):
        norm = _compute_squared_norm(power)
        power, log_norm = power @ power / norm, 2 * log_norm + np.log(norm)
    log_largest = (log_norm + np.log(_compute_squared_norm(power)) / 2) / POWER  # an upper bound
    log_excess = np.maximum(log_largest - math.log(MAX_CLIPPED_VALUE), 0)
    correction = power * (np.exp(log_norm - POWER * log_excess) / (POWER + 1))
    clipped = scaled - (scaled @ correction if is_tall else correction @ scaled)
    return clipped * np.exp(-log_excess) * _compute_sigma(network)


def _is_scaled(network: Network, gradient: Gradient) -> bool:
    """Whether the weights are limited, and both they and the variances are trainable."""
    is_limited = has_unbounded_pair(network.layers)
    return is_limited and {network.connections[0].name, VARIANCE_NAME} <= gradient.keys()


def _compute_sigma(network: Network) -> Array:
    signal = network.visible.signal(np.ones_like(network.biases[0])) * network.hidden.copies
    return 1 / np.sqrt(signal)[:, None]


def _compute_squared_norm(matrix: Array) -> Array:
    return np.maximum((matrix * matrix).sum(axis=1).sum(axis=0, keepdims=True), 1e-30)
