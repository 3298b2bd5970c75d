"""How a network depends on the row that it models, beyond the row's visible states."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..backend import Array
from ..units import Layer


class Conditioning:
    """No dependence: all rows share one network, and so one partition function.

    `visible` is the visible layer after `given(rows)`.
    """

    is_row_dependent = False
    #: What a reader of a likelihood must know about the outcomes that it counts.
    likelihood_note = ""

    def __init__(self, visible: Layer) -> None:
        self.visible = visible

    def scales_bias(self, index: int) -> bool:
        """Whether the bias of the layer at this index differs between rows."""
        return False

    def scale_bias_terms(self, index: int, values: Array) -> Array:
        """A bias as each row's bias; equally, a derivative by that as one by the shared bias."""
        return values

    def normalize_visible(
        self, values: Array, reduce: Callable[[Array], Array] | None = None
    ) -> Array:
        """Visible values on a scale that all rows share. `reduce` is how they were aggregated."""
        return values

    def get_group_keys(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row. Rows with equal numbers have equal partition functions."""
        return np.zeros(len(rows))

    def fold_bias(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias that give the first hidden field with no conditioning."""
        return weights, bias


class DocumentLength(Conditioning):
    """The replicated softmax: the first hidden bias is multiplied by each row's word count."""

    is_row_dependent = True
    likelihood_note = "counts were scored as sequences of words"

    def scales_bias(self, index: int) -> bool:
        return index == 1

    def scale_bias_terms(self, index: int, values: Array) -> Array:
        return self.visible.length * values if self.scales_bias(index) else values

    def normalize_visible(
        self, values: Array, reduce: Callable[[Array], Array] | None = None
    ) -> Array:
        length = self.visible.length
        return values / np.maximum(reduce(length) if reduce else length, 1)

    def get_group_keys(self, rows: np.ndarray) -> np.ndarray:
        return self.visible.given(rows).length[:, 0]

    def fold_bias(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights + bias, 0 * bias


def get_conditioning(visible: Layer) -> Conditioning:
    return (DocumentLength if visible.has_length else Conditioning)(visible)
