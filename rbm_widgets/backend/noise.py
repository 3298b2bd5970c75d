"""Counter-based random numbers: a pure function of where they are used."""

from __future__ import annotations

import math

import numpy as np

from .eager import Array
from .functions import normal_quantile

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)


def create_key(*entropy: int) -> np.ndarray:
    """The 64-bit key of a stream of noise."""
    return np.random.SeedSequence(entropy).generate_state(1, np.uint64)


class Noise:
    """The noise of one step: a hash of the key, the step, the call site, the row and the column.

    It has no state to advance, so a draw is the same on every back end and for any division of
    the work. `key` (uint64) and `step` (int64) are arrays of one element.
    """

    def __init__(self, key: Array, step: Array) -> None:
        self._key, self._step, self._call_index = key, step, 0

    @classmethod
    def from_seed(cls, *entropy: int) -> Noise:
        """Noise on the host, for work outside any step."""
        return cls(create_key(*entropy), np.full(1, -1))

    def uniform(self, shape: tuple[int, ...]) -> Array:
        """Float32 draws, strictly between 0 and 1."""
        self._call_index += 1
        rows = np.arange(shape[0], dtype=np.uint64, like=self._key)
        columns = np.arange(math.prod(shape[1:]), dtype=np.uint32, like=self._key)
        rows, columns = rows.reshape(-1, *[1] * len(shape[1:])), columns.reshape(1, *shape[1:])

        step_key = _mix_bits(self._key + self._step.astype(np.uint64) * _GOLDEN_RATIO_BITS)
        row_key = _mix_bits(step_key + (rows + (self._call_index << 32)) * _GOLDEN_RATIO_BITS)
        bits = (columns + row_key.astype(np.uint32)) * np.uint32(0x9E3779B1)
        bits = bits ^ (row_key >> 32).astype(np.uint32)
        bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
        bits = (bits ^ (bits >> 15)) * 0x735A2D97
        return ((bits >> 9).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-23

    def draw_integers(self, high: int, count: int) -> Array:
        """Draws from 0 to `high` - 1."""
        return np.minimum((self.uniform((count,)) * high).astype(np.int64), high - 1)

    def normal(self, shape: tuple[int, ...]) -> Array:
        """Float32 standard normal draws."""
        return normal_quantile(self.uniform(shape))


class HostNoise(Noise):
    """For a step that runs only in NumPy, where a generator is much faster for few draws."""

    def __init__(self, key: Array, step: Array) -> None:
        self._generator = np.random.default_rng([*key.tolist(), *step.tolist()])

    def uniform(self, shape: tuple[int, ...]) -> Array:
        return np.maximum(self._generator.random(shape, np.float32), 2.0**-25)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self._generator.standard_normal(shape, np.float32)


def _mix_bits(x: Array) -> Array:
    """The SplitMix64 finaliser (Steele, Lea and Flood 2014)."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
