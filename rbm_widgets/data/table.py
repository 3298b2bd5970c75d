"""Any supported input, as rows and columns."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import create_lazy_rows, detect_library, is_instance_of, is_sparse, to_host
from .data_format import DataFormat
from .files import open_data
from .lazy import LazyRows, iterate_chunks, select_rows


@dataclass(frozen=True)
class Table:
    """A two-dimensional array, lazy rows or a pandas DataFrame of the user's values."""

    values: Any
    data_format: DataFormat

    def __len__(self) -> int:
        return len(self.values)

    def get_columns(self, span: slice) -> Any:
        """Some columns as an array. Numbers that are missing are NaN."""
        if self.data_format.columns is None:
            return self.values[:][:, span]
        frame = self.values.iloc[:, span]
        if not all(isinstance(x, np.dtype) and x.kind != "O" for x in self.dtypes[span]):
            return frame.to_numpy(object, na_value=np.nan)
        return frame.to_numpy()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @cached_property
    def dtypes(self) -> list[Any]:
        """Of a DataFrame's columns."""
        return list(self.values.dtypes)

    def select_rows(self, indices: np.ndarray) -> Table:
        if self.data_format.columns is None:
            return Table(select_rows(self.values, indices), self.data_format)
        return Table(
            frame := self.values.iloc[indices], replace(self.data_format, index=frame.index)
        )

    def iterate_parts(self) -> Iterator[Table]:
        """The table, in parts that fit in memory."""
        if isinstance(self.values, LazyRows):
            return (Table(chunk, self.data_format) for _, chunk in iterate_chunks(self.values))
        return iter([self])

    @cached_property
    def summary(self) -> Table:
        """Rows for inferring types: all, or the first few and each column's extremes."""
        if not isinstance(self.values, LazyRows):
            return self
        rows = (first := next(self.iterate_parts()).values)[:2]
        for _, chunk in iterate_chunks(self.values) if first.dtype.kind in "biuf" else ():
            minima, maxima = (extremum.reduce(chunk, axis=0) for extremum in (np.fmin, np.fmax))
            rows = np.array([np.fmin(rows[0], minima), np.fmax(rows[-1], maxima)])
        return Table(np.concatenate([first, rows]), self.data_format)


def resolve_path(x: Any) -> Any:
    """The data at a path, or else `x` itself."""
    return open_data(x) if isinstance(x, str | os.PathLike) else x


def read_table(x: Any, like: DataFormat | None = None) -> Table:
    """Read an array, a list, a table or a path. With `like`, it must have that format."""
    if isinstance(x, Table):
        return x
    if x is None or (isinstance(x, dict) and not is_sparse(x)) or hasattr(x, "credit"):
        hint = " Give its `x`." if hasattr(x, "credit") else ""
        raise TypeError(
            f"Data must be an array, a table or a path, not a {type(x).__name__}.{hint}"
        )
    x = resolve_path(x)
    if is_instance_of(x, "polars", "LazyFrame"):
        x = x.collect()
    if is_instance_of(x, "polars", "DataFrame"):
        table = _with_format(_read_frame(_from_polars(x), like), library="polars")
    elif is_instance_of(x, "pandas", "DataFrame"):
        table = _read_frame(x, like)
    elif is_instance_of(x, "pandas", "Series") and _is_named_row(x, like):
        table = _with_format(_read_frame(x.to_frame().T.infer_objects(), like), single=True)
    else:
        table = _read_array(x, like)
    if 0 in table.shape:
        raise ValueError(f"The data is empty: its shape is {table.shape}.")
    if like is not None and table.data_format.width != like.width:
        raise ValueError(
            f"The model takes rows of {like.width} values, "
            f"but these have {table.data_format.width}."
        )
    return table


def as_pair(data: Any) -> tuple[Any, Any]:
    """`(x, y)`, from that or from `x` alone."""
    is_pair = isinstance(data, tuple) and len(data) == 2
    if is_pair and len(getattr(data[0], "shape", None) or np.shape(data[0])) != 1:
        return data
    return data, None


def _with_format(table: Table, **attributes: Any) -> Table:
    return Table(table.values, replace(table.data_format, **attributes))


def _is_named_row(series: Any, like: DataFormat | None) -> bool:
    return like is not None and not {*series.index}.isdisjoint(like.columns or ())


def _from_polars(frame: Any) -> Any:
    import pandas as pd

    def convert_column(column: Any) -> Any:
        if is_instance_of(column.dtype, "polars", "Enum"):
            return pd.Categorical(column.to_list(), column.dtype.categories.to_list())
        if column.dtype.is_integer() and column.null_count():
            return pd.array(column.to_list(), str(column.dtype).replace("128", "64"))
        return column.to_list() if column.dtype.is_nested() else column.to_numpy()

    return pd.DataFrame({column.name: convert_column(column) for column in frame})


def _read_frame(frame: Any, like: DataFormat | None) -> Table:
    if frame.columns.has_duplicates:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f'Two columns are called "{duplicate}". Rename one.')
    if like is not None and like.columns is not None and tuple(frame.columns) != like.columns:
        indices = frame.columns.to_flat_index().get_indexer(like.column_index)  # NaN matches NaN
        for name in like.column_index[indices < 0]:
            raise ValueError(f'The model needs column "{name}", which the data lacks.')
        for name in frame.columns.delete(indices):
            raise ValueError(f'The model has no column "{name}". Drop it from the data.')
        frame = frame.iloc[:, indices]
    return Table(frame, DataFormat((frame.shape[1],), tuple(frame.columns), frame.index))


def _read_array(x: Any, like: DataFormat | None) -> Table:
    library, device = detect_library(x)
    if (rows := create_lazy_rows(x)) is not None:
        return Table(rows, DataFormat(tuple(x.shape[1:]), library=library, device=device))
    values = to_host(x)
    if single := like is not None and values.shape in (like.row_shape, (like.width,)):
        values = values[None]
    if values.ndim < 2:
        raise ValueError(
            f"Data needs a row per example, but has shape {values.shape}. "
            "For one column use x.reshape(-1, 1), and for one row x.reshape(1, -1)."
        )
    data_format = DataFormat(values.shape[1:], single=single, library=library, device=device)
    return Table(values.reshape(len(values), data_format.width), data_format)
