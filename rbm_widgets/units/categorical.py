"""Softmax groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral

import numpy as np

from ..backend import Array, Noise, logsumexp
from .base import Unit


class Categorical(Unit):
    """Groups of binary units in which exactly one is on.

    Parameters
    ----------
    categories : sequence or int, optional
        The categories, or their number. By default, visible units take those in the data.
    """

    support = (0, 1)

    def __init__(self, categories: Iterable[Hashable] | int | None = None) -> None:
        if isinstance(categories, Integral):
            categories = range(categories)
        self.categories = None if categories is None else tuple(categories)  # type: ignore[arg-type]
        if self.categories is not None and not 0 < len(self.categories) == len(
            set(self.categories)
        ):
            raise ValueError(f"Give one category or more, each once, not {self.categories}.")

    @property
    def group_size(self) -> int:
        if self.categories is None:
            raise ValueError("Say how many categories there are, as in rw.Categorical(4).")
        return len(self.categories)

    def cumulant(self, field: Array) -> Array:
        return logsumexp(self._split_groups(field))[:, :, 0]

    def mean(self, field: Array) -> Array:
        odds = self._compute_odds(field)
        return (odds / odds.sum(axis=-1, keepdims=True)).reshape(field.shape)

    def sample(self, field: Array, noise: Noise) -> Array:
        totals = self._compute_odds(field).cumsum(axis=-1)
        level = noise.uniform((*totals.shape[:2], 1)) * totals[:, :, -1:]
        chosen = (totals < level).sum(axis=-1, dtype=np.int32, keepdims=True)
        return (np.arange(self.group_size, dtype=np.int32, like=field) == chosen).reshape(
            field.shape
        )

    def configurations(self) -> np.ndarray:
        return np.eye(self.group_size)

    def bias_for(self, mean: np.ndarray) -> Array:
        return np.log(mean)

    def _split_groups(self, field: Array) -> Array:
        return field.reshape(len(field), -1, self.group_size)

    def _compute_odds(self, field: Array) -> Array:
        grouped = self._split_groups(field)
        return np.exp(grouped - grouped.max(axis=-1, keepdims=True))
