"""What a supervised model predicts: a class, or numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..units import Categorical, Gaussian, Layer, LayerRole
from .arrays import is_instance_of, to_host
from .data_format import DataFormat
from .encoding import Encoding
from .table import Table, read_table, resolve_path


@dataclass(frozen=True, eq=False)
class Targets:
    encoding: Encoding
    #: Whether `y` was one-dimensional.
    is_flat: bool

    @classmethod
    def from_classes(cls, y: Any) -> Targets:
        table, _ = _read_targets(y)
        if table.data_format.width != 1:
            raise ValueError(
                f"y needs one label for each row, but has {table.data_format.width} columns."
            )
        values = table.get_columns(slice(1))
        if values.dtype.kind == "f" and (values % 1 > 0).any():
            raise ValueError("y holds continuous numbers, not classes. Use a Regressor for those.")
        targets = cls(Encoding.fit(table, Categorical()), is_flat=True)
        if targets.create_layer("label").size < 2:
            raise ValueError("y holds only one class. Give rows of at least two.")
        return targets

    @classmethod
    def from_numbers(cls, y: Any) -> Targets:
        table, is_flat = _read_targets(y)
        return cls(Encoding.fit(table, Gaussian(learn_variance=False)), is_flat)

    @property
    def classes(self) -> np.ndarray | None:
        transform: Any = self.encoding.transforms[0]
        return transform.categories.to_numpy() if isinstance(transform.unit, Categorical) else None

    def create_layer(self, role: LayerRole) -> Layer:
        return replace(self.encoding.layer, name=role, role=role)

    def encode_rows(self, y: Any, row_count: int, *, allow_missing: bool) -> np.ndarray:
        """Standardized numbers, or one-hot bools with a row of zeros for a missing label."""
        table, _ = _read_targets(y, self.encoding.data_format)
        if len(table) != row_count:
            raise ValueError(f"y has {len(table):,} rows, but x has {row_count:,}.")
        states = self.encoding.encode_rows(table)[0]
        if not allow_missing and (missing := np.isnan(states).any(axis=1)).any():
            raise ValueError(
                f"y has no value in row {missing.argmax()}, and backpropagation cannot use such a "
                "row. Train the base model on all rows, and this one on those that have a value."
            )
        return states if self.classes is None else states == 1

    def decode_rows(self, means: np.ndarray, like: DataFormat) -> Any:
        """Predictions, in the format of the input rows."""
        (values,) = self.encoding.decode_blocks(means)
        if self.encoding.data_format.columns is not None and not self.is_flat:
            return self.encoding.data_format.for_rows_of(like).restore_blocks([values])
        return like.convert_rows(values[:, 0] if self.is_flat else values)


def _read_targets(y: Any, like: DataFormat | None = None) -> tuple[Table, bool]:
    import pandas as pd

    if y is None:
        raise ValueError("This model learns from labelled rows, so it needs y.")
    if is_instance_of(y := resolve_path(y), "polars", "Series"):
        y = y.to_list()
    if isinstance(y, list | tuple) and np.ndim(y) == 1:
        y = pd.Series(y)  # NumPy would convert a NaN among strings to text
    if isinstance(y, pd.Series):
        return read_table(y.to_frame("y").reset_index(drop=True)), True
    if hasattr(y, "columns"):
        return read_table(y, like if like and like.width > 1 else None), False
    if (values := to_host(y)).ndim not in (1, 2):
        raise ValueError(
            f"y needs a value or a row for each example, but has shape {values.shape}."
        )
    table = read_table(values if values.ndim == 2 else values[:, None])
    if like is not None and table.data_format.width != like.width:
        raise ValueError(f"y must have {like.width} columns, not {table.data_format.width}.")
    return table, values.ndim == 1
