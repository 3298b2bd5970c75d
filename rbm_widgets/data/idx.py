"""The IDX format, in which MNIST is published."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

#: The dtype for each value of a file's third byte.
DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
MAX_AXES, MAX_BYTES = 8, 2**33


def read_idx(path: Path) -> np.ndarray:
    """It may be compressed under any name, since browsers unpack a `.gz` and keep the suffix."""
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            magic = file.read(4)
            if len(magic) < 4 or any(magic[:2]) or magic[2] not in DTYPES or magic[3] > MAX_AXES:
                raise ValueError("it does not begin as an IDX file does")
            shape = [int.from_bytes(file.read(4)) for _ in range(magic[3])]
            dtype = np.dtype(DTYPES[magic[2]])
            if not 0 < (size := math.prod(shape) * dtype.itemsize) <= MAX_BYTES:
                raise ValueError(f"its shape is {shape}, and it must hold from 1 byte to 8 GiB")
            content = bytearray()
            while len(content) <= size and (more := file.read(2**24)):
                content += more
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"its compression is damaged: {error}") from error
    if len(content) != size:
        raise ValueError(f"it is too {'short' if len(content) < size else 'long'} for {shape}")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)
