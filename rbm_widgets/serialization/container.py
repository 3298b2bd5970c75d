"""The container of a saved file: safetensors arrays, with a versioned description in JSON."""

from __future__ import annotations

import datetime
import decimal
import json
import math
import os
import secrets
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

READABLE_VERSIONS = "1", "2"
#: The keys of the safetensors metadata.
VERSION = "rbm_widgets.format"
DESCRIPTION = "rbm_widgets.description"
CHECKSUM = "rbm_widgets.crc32"

type FilePath = str | os.PathLike[str]


def write_container(
    path: FilePath, version: int, description: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    """Whatever happens, the path holds either its earlier file or the whole new one."""
    from safetensors.numpy import save

    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        reason = (
            "it is a directory" if target.is_dir() else f'there is no directory "{target.parent}"'
        )
        raise OSError(f'Cannot save to "{path}": {reason}.')
    text = json.dumps(encode_json(description), allow_nan=False)
    arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    metadata = {VERSION: str(version), DESCRIPTION: text, CHECKSUM: compute_checksum(text, arrays)}
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with temporary.open("xb") as file:
            file.write(save(arrays, metadata))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        raise OSError(
            error.errno, f'Cannot save to "{path}": {error.strerror}. No file was changed.'
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def read_container(path: FilePath) -> tuple[Any, dict[str, np.ndarray]]:
    from safetensors import SafetensorError, safe_open

    if not (source := Path(path).expanduser()).is_file():
        raise FileNotFoundError(f'There is no file "{path}".')
    try:
        with safe_open(source, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            _check_version(path, metadata)
            with wrap_format_errors(path):
                arrays = {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise ValueError(f'"{path}" is damaged, or is not a safetensors file ({error}).') from error
    with wrap_format_errors(path):
        if compute_checksum(metadata[DESCRIPTION], arrays) != metadata[CHECKSUM]:
            raise ValueError("its checksum does not match")
        return json.loads(metadata[DESCRIPTION], object_hook=_decode_json), arrays


class MissingUnitError(ValueError):
    """A file is sound, but needs a unit type that has not been defined."""


@contextmanager
def wrap_format_errors(path: FilePath) -> Iterator[None]:
    """Take any error in making sense of a file for damage to it."""
    try:
        yield
    except (MissingUnitError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f'"{path}" is damaged: {error!r}.') from error


def _check_version(path: FilePath, metadata: Mapping[str, str]) -> None:
    if not (version := metadata.get(VERSION, "")).isdecimal():
        raise ValueError(
            f'"{path}" was not saved by rbm_widgets. For weights from elsewhere, use from_arrays.'
        )
    if version not in READABLE_VERSIONS:
        raise ValueError(
            f'"{path}" has format {version}, which this rbm_widgets cannot read. Upgrade it.'
        )


def compute_checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    total = zlib.crc32(text.encode())
    for name, values in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {values.dtype} {values.shape}".encode(), total)
        total = zlib.crc32(values.ravel().view(np.uint8).data, total)
    return f"{total:08x}"


def encode_json(value: Any) -> Any:
    """A value as JSON. What that lacks, as a column name or a category may, is `{"$kind": ...}`."""
    if isinstance(value, np.ndarray):
        return {"$array": [encode_json(value.tolist()), value.dtype.str]}
    if isinstance(value, np.generic):
        return encode_json(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(encode_json, value))
    if isinstance(value, tuple):
        return {"$tuple": list(map(encode_json, value))}
    if isinstance(value, Mapping):
        is_simple = all(isinstance(key, str) and not key.startswith("$") for key in value)
        if is_simple:
            return {key: encode_json(item) for key, item in value.items()}
        return {"$dict": [[encode_json(key), encode_json(item)] for key, item in value.items()]}
    for tag, (kind, encode, _) in _get_tagged_types().items():
        if isinstance(value, kind):
            return {tag: encode(value)}
    raise TypeError(
        f"{value!r} cannot be saved, since a file holds no {type(value).__name__}. Use text or "
        "numbers for names, categories and a unit's attributes, or keep this model with pickle."
    )


def _get_tagged_types() -> dict[str, tuple[type, Any, Any]]:
    """For each tag: a type, and the functions that take it to JSON and back."""
    import pandas as pd

    return {
        "$bytes": (bytes, bytes.hex, bytes.fromhex),
        "$datetime": (datetime.datetime, lambda x: x.isoformat(), pd.Timestamp),
        "$date": (datetime.date, str, datetime.date.fromisoformat),
        "$time": (datetime.time, str, datetime.time.fromisoformat),
        "$duration": (datetime.timedelta, lambda x: pd.Timedelta(x).value, pd.Timedelta),
        "$decimal": (decimal.Decimal, str, decimal.Decimal),
        "$uuid": (uuid.UUID, str, uuid.UUID),
        "$period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
        "$interval": (
            pd.Interval,
            lambda x: encode_json([x.left, x.right, x.closed]),
            lambda x: pd.Interval(*x),
        ),
    }


def _decode_json(members: dict[str, Any]) -> Any:
    if len(members) != 1 or not (tag := next(iter(members))).startswith("$"):
        return members
    decoders: dict[str, Any] = {"$tuple": tuple, "$float": float, "$dict": dict}
    if tag == "$array":
        return np.array(*members[tag])
    return (decoders.get(tag) or _get_tagged_types()[tag][2])(members[tag])
