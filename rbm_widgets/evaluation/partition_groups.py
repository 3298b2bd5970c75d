"""A model of word counts has a partition function for each row length. Others have one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..networks import get_conditioning
from ..units import Layer


class PartitionGroups:
    """The lengths at which Z is computed for some rows, each with a row of that length.

    With more lengths than `max_count`, log Z is interpolated. It is convex in the length, so that
    underestimates the likelihood.
    """

    def __init__(self, layer: Layer, rows: np.ndarray, max_count: int) -> None:
        self._lengths = get_conditioning(layer).get_group_keys(rows)
        self._grid, first_indices = np.unique(self._lengths, return_index=True)
        self.is_interpolated = len(first_indices) > max_count
        if self.is_interpolated:
            targets = np.linspace(np.log1p(self._grid[0]), np.log1p(self._grid[-1]), max_count)
            nearest = np.unique(abs(np.log1p(self._grid) - targets[:, None]).argmin(axis=1))
            self._grid, first_indices = self._grid[nearest], first_indices[nearest]
        self.examples = rows[first_indices].astype(np.float32)

    def __len__(self) -> int:
        return len(self.examples)

    def interpolate_rows(self, log_partitions: np.ndarray) -> Any:
        return np.interp(self._lengths, self._grid, log_partitions)
