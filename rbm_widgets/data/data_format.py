"""The container type and the labels of the user's data, in which results are returned."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..settings import suggest_nearest


@dataclass(frozen=True)
class DataFormat:
    row_shape: tuple[int, ...]
    #: The column names and the index of a table.
    columns: tuple[Hashable, ...] | None = None
    index: Any = None
    #: Whether it was one row, without an axis for rows.
    single: bool = False
    #: "polars", "cupy" or "torch", and the device of the last two. None for NumPy and pandas.
    library: str | None = None
    device: Any = None

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @property
    def names(self) -> Sequence[Hashable]:
        """The column names. An array's are their indices."""
        return self.columns or range(self.width)

    @cached_property
    def column_index(self) -> Any:
        import pandas as pd

        return pd.Index(self.names, tupleize_cols=False)

    def get_column_index(self, name: Hashable, argument: str) -> int:
        if name not in self.names:
            nearest = suggest_nearest(name, map(str, self.names))
            raise ValueError(f"{argument} names column {name!r}, which the data lacks.{nearest}")
        return self.names.index(name)

    def describe_column(self, position: int) -> str:
        return (
            f"column {position}" if self.columns is None else f'column "{self.columns[position]}"'
        )

    def for_new_rows(self) -> DataFormat:
        return replace(self, index=None, single=False)

    def for_rows_of(self, other: DataFormat) -> DataFormat:
        """These columns, with the row labels and the library of another format."""
        attributes = {
            name: getattr(other, name) for name in ("index", "single", "library", "device")
        }
        return replace(self, **attributes)

    def convert_rows(self, values: Any) -> Any:
        """Convert results whose first axis is the rows to the user's array type."""
        is_numeric, values = values.dtype.kind in "biuf", values[0] if self.single else values
        if not is_numeric or (library := sys.modules.get(self.library or "")) is None:
            return values
        if self.library == "cupy":
            with library.cuda.Device(self.device):
                return library.asarray(values)
        return library.tensor(values, device=self.device) if self.library == "torch" else values

    def restore_blocks(self, blocks: list[np.ndarray]) -> Any:
        """Join blocks of columns into data of this format."""
        if self.columns is None:
            if len({block.dtype.kind in "biuf" for block in blocks}) > 1:
                blocks = [block.astype(object) for block in blocks]
            values = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
            return self.convert_rows(values.reshape(-1, *self.row_shape))
        import pandas as pd

        frame = pd.concat([pd.DataFrame(block) for block in blocks], axis=1).infer_objects()
        frame.columns = pd.Index(self.columns)
        if self.library == "polars" and find_spec("polars"):
            return to_polars(frame)
        frame = frame if self.index is None else frame.set_axis(self.index)
        return frame.iloc[0] if self.single else frame


def to_polars(frame: Any) -> Any:
    """Convert column by column, since Polars' own conversions need PyArrow."""
    import polars

    return polars.DataFrame(
        polars.Series(str(name), x.to_numpy() if x.dtype.kind in "biuf" else x.tolist())
        for name, x in frame.items()
    )
