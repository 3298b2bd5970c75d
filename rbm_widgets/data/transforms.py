"""Invertible maps from adjacent columns of a table to one block of units."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..units import (
    Bernoulli,
    Block,
    Categorical,
    Continuous,
    Counts,
    Gaussian,
    NoisyRelu,
    Relu,
    Unit,
)
from .lazy import iterate_chunks
from .table import Table

MAX_GREY_LEVEL = 255
#: A table at least this wide, of integers up to 255, is treated as pixels.
PIXEL_COLUMNS = 64
MAX_CATEGORIES = 1000
#: The values that stay in the processor's cache between two passes.
CACHED_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Transform(ABC):
    unit: Unit
    span: slice

    @property
    def block(self) -> Block:
        return Block(self.unit, (self.span.stop - self.span.start) * self.unit.group_size)

    def compute_log_jacobian(self, states: np.ndarray) -> np.ndarray:
        """For each row, log p(values) - log p(states), over its known entries."""
        return np.zeros(len(states))

    def adapt_to(self, table: Table) -> Transform:
        """The transform for this table's scale."""
        return self

    @abstractmethod
    def encode_values(self, table: Table) -> np.ndarray:
        """States, as bools where they are bits. Missing values give NaN."""

    @abstractmethod
    def decode_states(self, states: np.ndarray) -> np.ndarray:
        """The user's values, from states or their means. The result may alias the input."""


@dataclass(frozen=True, eq=False)
class AffineTransform(Transform):
    """state = (value - shift) / scale."""

    shift: Any = 0.0
    scale: Any = 1.0
    #: Whether it was fitted to images, so that even a dark one is treated as grey levels.
    is_image: bool = False

    @classmethod
    def fit(cls, unit: Unit, span: slice, table: Table) -> Transform:
        if not isinstance(unit, Gaussian | Relu | NoisyRelu):
            transform = cls(unit, span).adapt_to(table.summary)
            return replace(transform, is_image=len(table.data_format.row_shape) > 1)

        def compute_mean(function: Callable[[np.ndarray], np.ndarray]) -> Any:
            total: Any = 0
            count: Any = 0
            for part in table.iterate_parts():
                known = np.isfinite(values := get_numeric_columns(part, span, unit).astype(float))
                total = total + function(np.where(known, values, 0)).sum(axis=0, where=known)
                count = count + known.sum(axis=0)
            return total / np.maximum(count, 1)

        mean = compute_mean(lambda values: values)
        scale = np.sqrt(compute_mean(lambda values: (values - mean) ** 2))
        shift = mean if isinstance(unit, Gaussian) else 0.0
        return cls(unit, span, shift, np.where(scale <= 1e-12 * abs(mean), 1.0, scale))

    def compute_log_jacobian(self, states: np.ndarray) -> np.ndarray:
        terms = np.broadcast_to(-np.log(self.scale), self.block.size)
        if isinstance(self.unit, Counts) or self.unit.states or not terms.any():
            return super().compute_log_jacobian(states)
        return ~np.isnan(states) @ terms

    def adapt_to(self, table: Table) -> AffineTransform:
        """Units on [0, 1] accept both grey levels and values that are already scaled."""
        if not isinstance(self.unit, Bernoulli | Continuous):
            return self
        values = get_numeric_columns(table, self.span, self.unit)
        maximum = np.fmax.reduce(values, axis=None)
        if maximum > 1:
            return (
                replace(self, scale=MAX_GREY_LEVEL)
                if is_grey(table, values, self.is_image)
                else self
            )
        # All-zero values do not determine a scale.
        return replace(self, scale=1.0) if maximum > 0 or values.dtype == bool else self

    def encode_values(self, table: Table) -> np.ndarray:
        values = get_numeric_columns(table, self.span, self.unit)
        if self.unit.is_bit and self.scale == 1 and (bits := _as_bits(values)) is not None:
            return bits
        self._validate_range(values, table)
        if np.ndim(self.scale):  # in float64, since the spread may be tiny relative to the mean
            return np.asarray((values - self.shift) / self.scale, np.float32)
        return np.divide(values, self.scale, dtype=np.float32)

    def decode_states(self, states: np.ndarray) -> Any:
        values = states.astype(np.float32, copy=False)
        values = values * self.scale if np.ndim(self.scale) or self.scale != 1 else values
        return values + self.shift if np.any(self.shift) else values

    def _validate_range(self, values: np.ndarray, table: Table) -> None:
        unit, (low, high) = self.unit, self.unit.support
        is_plain = isinstance(unit, Bernoulli) or not (unit.states or isinstance(unit, Counts))
        if (
            is_plain
            and high < math.inf
            and low <= values.min() <= values.max() <= high * self.scale
        ):
            return
        minima, maxima = (pick.reduce(values, axis=0).astype(float) for pick in (np.fmin, np.fmax))
        requirement = f"values from {low:g} " + (f"to {high:g}" if high < math.inf else "up")
        is_invalid = (minima < low) | (maxima > high * self.scale)
        if (infinite := np.isinf(minima) | np.isinf(maxima)).any():
            is_invalid, requirement = infinite, "finite values"
        elif not is_invalid.any() and isinstance(unit, Counts):
            is_invalid = (values % 1 != 0).any(axis=0)
            requirement = "whole numbers, with none missing"
        elif not is_invalid.any() and unit.states and not isinstance(unit, Bernoulli):
            is_invalid = ~(np.isin(values, unit.states) | np.isnan(values)).all(axis=0)
            requirement = f"the values {', '.join(map(str, unit.states))}"
        if is_invalid.any():
            n = int(is_invalid.argmax())
            remedy = (
                "Use NaN for what is missing"
                if infinite.any()
                else 'Scale it, or use visible="gaussian"'
            )
            raise ValueError(
                f"{type(unit).__name__} units need {requirement}, but "
                f"{table.data_format.describe_column(self.span.start + n)} runs from "
                f"{minima[n]:g} to {maxima[n]:g}. {remedy}."
            )


@dataclass(frozen=True, eq=False)
class OneHotTransform(Transform):
    """One unit for each category of each column."""

    unit: Categorical

    @classmethod
    def fit(cls, unit: Categorical, span: slice, table: Table) -> Transform:
        if unit.categories is None:
            import pandas as pd

            try:
                values = np.concatenate(
                    [pd.unique(x.get_columns(span).ravel()) for x in table.iterate_parts()]
                )
            except TypeError:
                raise ValueError(
                    f"The cells of {table.data_format.describe_column(span.start)} hold lists. "
                    "Give each value a column of its own."
                ) from None
            if table.data_format.columns is not None and span.stop - span.start == 1:
                values = table.values.iloc[:, span.start]  # which may declare its categories
            categories = pd.Categorical(values).categories.tolist()
            if not 0 < len(categories) <= MAX_CATEGORIES:
                raise ValueError(
                    f"A categorical column needs from 1 to {MAX_CATEGORIES:,} different values, "
                    f"but {table.data_format.describe_column(span.start)} has {len(categories):,}. "
                    "Drop it, or group them."
                )
            unit = Categorical(categories)
        return cls(unit, span)

    @property
    def categories(self) -> Any:
        import pandas as pd

        return pd.Index(self.unit.categories, tupleize_cols=False)

    def encode_values(self, table: Table) -> np.ndarray:
        import pandas as pd

        values = table.get_columns(self.span)
        indices, categories = pd.factorize(values.ravel())
        known = {category: n for n, category in enumerate(self.unit.categories or ())}
        codes = np.array(
            [*(known.get(x, -1) for x in pd.Index(categories, tupleize_cols=False)), -1]
        )
        codes, missing = codes[indices].reshape(values.shape), indices.reshape(values.shape) < 0
        if (unseen := np.argwhere((codes < 0) & ~missing)).size:
            row, column = unseen[0]
            raise ValueError(
                f'The model has no category "{values[row, column]}" for '
                f"{table.data_format.describe_column(self.span.start + column)}. "
                "Declare it before training, with rw.Categorical([...])."
            )
        states = codes[:, :, None] == np.arange(self.unit.group_size)
        if missing.any():
            states = np.where(missing[:, :, None], np.float32("nan"), states)
        return np.reshape(states, (len(values), -1))

    def decode_states(self, states: np.ndarray) -> Any:
        indices = states.reshape(len(states), -1, self.unit.group_size).argmax(axis=-1)
        return self.categories.to_numpy()[indices]


def as_numbers(values: np.ndarray) -> np.ndarray | None:
    """The values as bools or real numbers, or None if some are neither."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype != object or any(isinstance(value, str | bytes) for value in values.flat):
        return None
    try:
        return values.astype(float)
    except (TypeError, ValueError):
        return None


def get_numeric_columns(table: Table, span: slice, unit: Unit) -> np.ndarray:
    if (values := as_numbers(table.get_columns(span))) is not None:
        return values
    n = next(
        n
        for n in range(span.start, span.stop)
        if as_numbers(table.get_columns(slice(n, n + 1))) is None
    )
    raise ValueError(
        f"{type(unit).__name__} units need real numbers, but "
        f"{table.data_format.describe_column(n)} holds "
        'other values. Convert it, or make it "categorical".'
    )


def is_grey(table: Table, values: np.ndarray, may_be_dim: bool = False) -> bool:
    """Whether these are 8-bit pixels: integers from 0 to 255, some of them large."""
    is_image, maxima = len(table.data_format.row_shape) > 1, np.fmax.reduce(values, axis=0)
    bright_count = np.sum(maxima > (0 if may_be_dim else MAX_GREY_LEVEL / 2))
    lit_count = np.sum(maxima > 0)
    is_wide = values.dtype == np.uint8 or values.shape[1] >= PIXEL_COLUMNS
    return bool(
        bright_count
        and (is_image or (is_wide and 3 * bright_count >= lit_count))
        and np.fmax.reduce(maxima) <= MAX_GREY_LEVEL
        and np.fmin.reduce(values, axis=None) >= 0
        and (values.dtype.kind != "f" or not (np.floor(values) < values).any())
    )


def _as_bits(values: np.ndarray) -> np.ndarray | None:
    if values.dtype == bool:
        return values
    bits = np.empty(values.shape, bool)
    for span, chunk in iterate_chunks(values, CACHED_VALUES):
        ones = np.equal(chunk, 1, out=bits[span])
        if np.count_nonzero(ones) + np.count_nonzero(chunk == 0) < chunk.size:
            return None
    return bits
