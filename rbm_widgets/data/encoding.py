"""Choose unit types for a table's columns, and convert between values and states."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from ..units import Categorical, Counts, Layer, Spin, Tree, Unit
from .data_format import DataFormat, to_polars
from .lazy import LazyRows
from .table import Table, read_table
from .transforms import AffineTransform, OneHotTransform, Transform, get_numeric_columns
from .unit_inference import VisibleUnits, infer_column_units

#: The maximum number of values for a method that does not process them in chunks.
MAX_ENCODED_VALUES = 2**30


@dataclass(frozen=True, eq=False)
class Encoding:
    """How data of one format maps to the visible layer."""

    transforms: tuple[Transform, ...]
    data_format: DataFormat

    @classmethod
    def fit(cls, table: Table, visible: VisibleUnits) -> Encoding:
        transforms: list[Transform] = []
        for unit, span in _group_columns(infer_column_units(table.summary, visible), table.summary):
            if isinstance(unit, Tree):
                raise ValueError("Trees can only be hidden units.")
            if isinstance(unit, Counts) and span != slice(0, table.data_format.width):
                raise ValueError(
                    'Counts fill a whole layer. Use visible="counts" on the counts alone.'
                )
            if isinstance(unit, Categorical):
                transforms.append(OneHotTransform.fit(unit, span, table))
            else:
                transforms.append(AffineTransform.fit(unit, span, table))
        return cls(tuple(transforms), table.data_format.for_new_rows())

    @classmethod
    def create_identity(cls, unit: Unit, unit_count: int) -> Encoding:
        """The encoding of a model created from arrays, whose data is not scaled."""
        span = slice(0, unit_count // unit.group_size)
        transform = (
            OneHotTransform(unit, span)
            if isinstance(unit, Categorical)
            else AffineTransform(unit, span)
        )
        return cls((transform,), DataFormat((span.stop,)))

    @cached_property
    def layer(self) -> Layer:
        return Layer("visible", tuple(transform.block for transform in self.transforms), "visible")

    def compute_log_jacobians(self, states: np.ndarray) -> np.ndarray:
        """For each row, log p(values) - log p(states), over its known entries."""
        pairs = zip(self.transforms, self.layer.get_spans(), strict=True)
        return np.sum([x.compute_log_jacobian(states[:, span]) for x, (_, span) in pairs], axis=0)

    def encode_rows(self, x: Any) -> tuple[np.ndarray, Encoding]:
        """The states of `x`, with NaN for missing values, and the encoding for results like `x`."""
        rows, adapted = self.encode_lazily(x)
        if isinstance(rows, LazyRows) and len(rows) * rows.shape[1] > MAX_ENCODED_VALUES:
            maximum = MAX_ENCODED_VALUES // rows.shape[1]
            raise ValueError(
                f"This takes at most {maximum:,} such rows at a time, not {len(rows):,}."
            )
        return rows[:], adapted

    def encode_lazily(self, x: Any) -> tuple[Any, Encoding]:
        """As `encode_rows`, with lazy rows for data that is too large to encode at once."""
        table = read_table(x, like=self.data_format)
        adapted = Encoding(
            tuple(transform.adapt_to(table.summary) for transform in self.transforms),
            table.data_format,
        )

        def encode_chunk(values: Any) -> np.ndarray:
            blocks = [
                transform.encode_values(Table(values, table.data_format))
                for transform in adapted.transforms
            ]
            return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

        is_lazy = isinstance(table.values, LazyRows)
        return table.values.map_chunks(encode_chunk) if is_lazy else encode_chunk(
            table.values
        ), adapted

    def decode_rows(self, states: np.ndarray) -> Any:
        return self.data_format.restore_blocks(self.decode_blocks(states))

    def decode_blocks(self, states: np.ndarray) -> list[np.ndarray]:
        spans = (span for _, span in self.layer.get_spans())
        return [
            transform.decode_states(states[:, span])
            for transform, span in zip(self.transforms, spans, strict=True)
        ]

    def fill_missing(self, x: Any, table: Table, rows: np.ndarray, states: np.ndarray) -> Any:
        """A copy of `x`, read as `table`, with some rows' missing values filled from states."""
        import pandas as pd

        data_format, incomplete = table.data_format, table.select_rows(rows)
        result: Any = (
            np.array(table.values[:]) if data_format.columns is None else table.values.copy()
        )
        changed, blocks = [], self.decode_blocks(states) if len(rows) else ()
        for transform, block in zip(self.transforms, blocks, strict=False):
            missing_mask = pd.isna(incomplete.get_columns(transform.span))
            if data_format.columns is None:
                result[rows, transform.span] = np.where(
                    missing_mask, block, result[rows, transform.span]
                )
                continue
            for n in np.flatnonzero(missing_mask.any(axis=0)):
                changed.append(name := data_format.columns[transform.span.start + n])
                result[name] = _with_values(
                    result[name],
                    rows[missing_mask[:, n]],
                    block[missing_mask[:, n], n],
                    transform.unit,
                )
        if data_format.columns is None:
            return data_format.restore_blocks([result])
        if data_format.library == "polars":
            return _with_columns(x.lazy().collect(), result[changed])
        return result.iloc[0][x.index] if data_format.single else result[x.columns]

    def clip_to_support(self, table: Table, tolerance: float) -> Table:
        """Clip the values that lie just outside the support of their units."""
        values = table.values
        for transform in () if isinstance(values, LazyRows) else self.transforms:
            if (
                isinstance(transform, AffineTransform)
                and transform.unit.support == (0, 1)
                and transform.scale == 1
            ):
                column_values = get_numeric_columns(table, transform.span, transform.unit)
                minimum, maximum = (
                    float(x.reduce(column_values, axis=None)) for x in (np.fmin, np.fmax)
                )
                if 0 < max(-minimum, maximum - 1) <= tolerance:
                    values, inside = values.copy(), np.clip(column_values, 0, 1)
                    if table.data_format.columns is None:
                        values[:, transform.span] = inside
                    else:
                        values[list(table.data_format.columns[transform.span])] = inside
        return Table(values, table.data_format)

    def for_new_rows(self) -> Encoding:
        return replace(self, data_format=self.data_format.for_new_rows())

    def get_unit_labels(self) -> list[str]:
        """A name for each visible unit."""
        labels = []
        for transform in self.transforms:
            categories = (
                transform.unit.categories if isinstance(transform.unit, Categorical) else None
            )
            for name in self.data_format.names[transform.span]:
                labels += [f"{name}={c}" for c in categories] if categories else [str(name)]
        return labels


def _with_values(column: Any, rows: np.ndarray, values: np.ndarray, unit: Unit) -> Any:
    """A Series with these values inserted. It keeps its dtype if that can represent them."""
    column = column.copy()
    if column.dtype.kind == "b" or _holds_only_bools(column):
        values = values > 0.5
    elif column.dtype.kind in "iu" and not isinstance(unit, Categorical):
        limits = np.iinfo(column.dtype.type)
        values = np.where(values < 0, -1, 1) if isinstance(unit, Spin) else np.rint(values)
        values = np.clip(values, limits.min, limits.max).astype(column.dtype.type)
    try:
        column.iloc[rows] = values.astype(column.dtype.type) if column.dtype.kind == "f" else values
    except (TypeError, ValueError):
        column = column.astype(object)
        column.iloc[rows] = values
    return column.infer_objects()


def _holds_only_bools(column: Any) -> bool:
    return column.dtype == object and column.dropna().infer_objects().dtype == bool


def _with_columns(frame: Any, filled: Any) -> Any:
    """A Polars table with missing values filled from pandas columns. Each keeps its dtype."""
    for new in to_polars(filled):
        old = frame[new.name]
        new = new.cast(old.dtype) if old.null_count() < len(old) else new
        frame = frame.with_columns(new if old.dtype.is_float() else old.fill_null(new))
    return frame


def _group_columns(units: list[Unit], table: Table) -> list[tuple[Unit, slice]]:
    """Group adjacent columns of one type. Each categorical column of a table is its own group."""
    is_table = table.data_format.columns is not None or table.values.dtype == object

    def get_group_key(position: int) -> object:
        unit = units[position]
        if isinstance(unit, Categorical) and unit.categories is None and is_table:
            return position
        return type(unit), vars(unit)

    runs = [list(run) for _, run in groupby(range(len(units)), get_group_key)]
    return [(units[run[0]], slice(run[0], run[-1] + 1)) for run in runs]
