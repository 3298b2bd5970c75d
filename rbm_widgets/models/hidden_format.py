"""Hidden activities in the format of the user's data: an array, a table, or one row."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..data import DataFormat, Encoding, read_table


def format_hidden(means: np.ndarray, encoding: Encoding) -> Any:
    size, data_format = means.shape[1], encoding.data_format
    columns = None if data_format.columns is None else tuple(f"hidden{n}" for n in range(size))
    return replace(data_format, row_shape=(size,), columns=columns).restore_blocks([means])


def read_hidden(hidden: Any, size: int) -> tuple[np.ndarray, DataFormat]:
    table = read_table(hidden, like=DataFormat((size,)))
    rows = np.asarray(table.get_columns(slice(None)), np.float32)
    if not np.isfinite([rows.min(), rows.max()]).all():
        raise ValueError("hidden must hold finite numbers, but has NaN or infinity.")
    return rows, table.data_format


def decode_visible(states: np.ndarray, encoding: Encoding, hidden_format: DataFormat) -> Any:
    """The data for rows of hidden states that came in `hidden_format`."""
    data_format = encoding.data_format.for_rows_of(hidden_format)
    return replace(encoding, data_format=data_format).decode_rows(states)
