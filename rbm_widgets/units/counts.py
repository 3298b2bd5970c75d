"""The replicated softmax of Salakhutdinov and Hinton (2009)."""

from __future__ import annotations

import math

import numpy as np

from ..backend import Array, Noise, logsumexp
from .base import Unit


class Counts(Unit):
    """Word counts: a row of D words is D draws from one softmax over the whole layer.

    A row keeps its length, and the hidden biases are multiplied by it.
    """

    support = (0, math.inf)
    #: The maximum number of words in a drawn row.
    max_length = 1

    def given(self, states: Array) -> Unit:
        return self.bound(length=states.sum(axis=-1, keepdims=True))

    def sized_for(self, rows: np.ndarray) -> Unit:
        return self.bound(max_length=max(self.max_length, round(float(rows.sum(axis=-1).max()))))

    def cumulant(self, field: Array) -> Array:
        return self.length * logsumexp(field)

    def mean(self, field: Array) -> Array:
        return self.length * np.exp(field - logsumexp(field))

    def sample(self, field: Array, noise: Noise) -> Array:
        """Count how many of D sorted uniform draws fall in each word's share of the interval.

        Running sums of D + 1 exponential draws, divided by the last, are such sorted draws.
        """
        length = self.length.astype(np.int32)
        arrivals = (-np.log(noise.uniform((len(field), self.max_length + 1)))).cumsum(axis=-1)
        cumulative_weights = np.exp(field - field.max(axis=-1, keepdims=True)).cumsum(axis=-1)
        levels = (
            cumulative_weights
            / cumulative_weights[:, -1:]
            * np.take_along_axis(arrivals, length, axis=-1)
        )

        arrived = np.zeros_like(levels).astype(np.int32)
        for bit in reversed(range(self.max_length.bit_length())):  # a binary search
            trial = np.minimum(arrived + 2**bit, length)
            last = np.take_along_axis(arrivals, np.maximum(trial - 1, 0), axis=-1)
            arrived = np.where(last <= levels, trial, arrived)
        return np.concatenate([arrived[:, :1], arrived[:, 1:] - arrived[:, :-1]], axis=-1)

    def bias_for(self, mean: np.ndarray) -> Array:
        return np.log(mean / mean.sum())

    def __repr__(self) -> str:
        return "Counts()"
