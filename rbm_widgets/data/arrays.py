"""Convert other libraries' arrays to NumPy, without importing those libraries."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from .lazy import CHUNK_VALUES, MAX_DENSE_VALUES, LazyRows

#: An in-memory array with more values than this is also encoded in chunks.
MAX_ENCODED_VALUES = 2**29
#: The minimum size of a read from disk, in bytes.
MIN_READ_BYTES = 2**17


def is_instance_of(x: Any, library: str, kind: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(library), kind, ()))


def is_sparse(x: Any) -> bool:
    return is_instance_of(x, "scipy.sparse", "sparray") or is_instance_of(
        x, "scipy.sparse", "spmatrix"
    )


def detect_library(x: Any) -> tuple[str | None, Any]:
    """The array's library, and its device if results must be returned there."""
    if is_instance_of(x, "cupy", "ndarray"):
        return "cupy", x.device.id
    return ("torch", str(x.device)) if is_instance_of(x, "torch", "Tensor") else (None, None)


def to_host(x: Any) -> np.ndarray:
    """Convert to a dense NumPy array, without a copy if it is one. Masked values become NaN."""
    if type(x) is np.ndarray:
        return x
    if is_instance_of(x, "cupy", "ndarray"):
        return x.get()
    if is_instance_of(x, "torch", "Tensor"):
        x = x.detach().cpu().to_dense()
        return (x.float() if x.is_floating_point() and x.element_size() < 4 else x).numpy()
    if hasattr(x, "toarray"):
        return to_host(x.toarray())
    if np.ma.is_masked(x):
        return x.astype(float if x.dtype.kind in "biuf" else object).filled(np.nan)
    try:
        values = np.asarray(x)
    except ValueError as error:
        raise ValueError(f"The rows must all be of one length or shape. ({error})") from None
    # NumPy would convert numbers and NaN to text in a list that also contains text.
    return np.array(x, object) if values.dtype.kind in "US" and values is not x else values


def create_lazy_rows(x: Any) -> LazyRows | None:
    """The flattened rows of a large array, or None if it is small enough to read at once."""
    shape: Any = getattr(x, "shape", ())
    if any(map(math.isnan, shape)):
        raise ValueError("The Dask array's size is not known. Call its compute_chunk_sizes().")
    is_stored = isinstance(x, np.memmap) or hasattr(x, "chunks")
    if len(shape) < 2 or math.prod(shape) <= (
        MAX_DENSE_VALUES if is_stored or is_sparse(x) else MAX_ENCODED_VALUES
    ):
        return None
    x, width = x.tocsr() if is_sparse(x) else x, math.prod(shape[1:])

    def fetch_rows(rows: Any) -> np.ndarray:
        if isinstance(rows, slice) or not hasattr(x, "chunks"):
            return to_host(x[rows]).reshape(-1, width)
        unique_rows, indices = np.unique(rows, return_inverse=True)
        if hasattr(x, "dask"):
            return to_host(x[unique_rows]).reshape(-1, width)[indices]
        runs = np.split(unique_rows, np.flatnonzero(np.diff(unique_rows) > 1) + 1)
        return np.concatenate([fetch_rows(slice(run[0], run[-1] + 1)) for run in runs])[indices]

    run_length = max(MIN_READ_BYTES // (width * x.dtype.itemsize), 1) if is_stored else 1
    if chunk_sizes := getattr(x, "chunks", None):
        run_length = max(run_length, min(int(np.max(chunk_sizes[0])), CHUNK_VALUES // width // 4))
    return LazyRows(fetch_rows, shape[0], run_length)
