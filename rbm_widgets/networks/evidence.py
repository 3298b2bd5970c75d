"""The observed part of a batch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backend import Array, Noise
from ..units import Layer


class Evidence(NamedTuple):
    """Visible rows and their labels. Missing values are 0 in `visible`."""

    visible: Array
    #: None if no value is missing.
    missing_mask: Array = None
    #: One-hot classes, with a row of zeros where the class is not known.
    label: Array = None

    @classmethod
    def from_rows(cls, rows: Array, has_missing_values: bool, label: Array = None) -> Evidence:
        """`rows` are encoded, with NaN for missing values."""
        if not has_missing_values:
            return cls(rows, None, label)
        missing_mask = rows != rows
        return cls(np.where(missing_mask, 0, rows), missing_mask, label)

    def observe_states(self, layer: Layer, noise: Noise) -> Evidence:
        """Draw the states that the rows stand for, such as bits for grey levels."""
        return self._replace(visible=layer.observe(self.visible, noise))

    @property
    def known_mask(self) -> Array:
        return None if self.missing_mask is None else ~self.missing_mask

    @property
    def is_labelled(self) -> Array:
        """Shape (rows, 1)."""
        return self.label.sum(axis=1, keepdims=True) > 0
