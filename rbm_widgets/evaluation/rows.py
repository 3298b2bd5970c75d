"""Apply a function of a state's arrays to any number of rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backend import Backend, RowFunction
from ..state import State
from ..state.roles import COUNT

#: The rows in a chunk, or its unit states if that gives more rows.
CHUNK_ROWS, CHUNK_STATES = 1_000, 2**19
MAX_FLOAT64_WEIGHTS = 10_000
#: The rows and the element-wise operations that NumPy completes in less time than recording.
MAX_EAGER_ROWS, MAX_EAGER_WORK = 400, 1_000_000
#: The multiplications of a matrix product that take as long as one element-wise operation.
PRODUCT_DISCOUNT = 500


def map_rows(
    compute: RowFunction,
    state: State,
    rows: Any,
    backend: Backend,
    dtype: Any = np.float32,
    passes: int = 1,
) -> np.ndarray:
    """`compute(arrays, rows)`: in NumPy at the precision of `dtype`, or compiled for many rows.

    `passes` is the number of its passes over the weights.
    """
    # Where it is free, this makes a row's result independent of the other rows.
    precision = float if state.weight_count <= MAX_FLOAT64_WEIGHTS else dtype
    inputs = state.select_roles(lambda role: role.lifetime in ("model", "stage") and role != COUNT)
    values = {
        name: x.astype(precision, copy=False) if x.dtype.kind == "f" else x
        for name, x in inputs.arrays.items()
    }
    width = sum(layer.size for layer in state.layers)
    work = len(rows) * passes * (state.weight_count / PRODUCT_DISCOUNT + width)
    if len(rows) * passes <= MAX_EAGER_ROWS or work <= MAX_EAGER_WORK:
        return np.asarray(compute(values, rows[:].astype(precision)), dtype)
    chunk_count = math.ceil(len(rows) / max(CHUNK_ROWS, CHUNK_STATES // width))
    size = math.ceil(len(rows) / chunk_count)
    return backend.map_rows(compute, backend.upload_arrays(values), rows, size, dtype)
