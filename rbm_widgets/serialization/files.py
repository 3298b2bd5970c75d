"""Read and write records. A file gets the lowest format that can express its content."""

from __future__ import annotations

from . import container, format1, format2
from .records import ModelRecord, RunRecord


def write_file(path: container.FilePath, model: ModelRecord, run: RunRecord | None = None) -> None:
    description, arrays = format1.encode_file(model, run)
    extension = format2.encode_extension(model, run)
    container.write_container(path, 2 if extension else 1, description | extension, arrays)


def read_file(path: container.FilePath) -> tuple[ModelRecord, RunRecord | None]:
    description, arrays = container.read_container(path)
    with container.wrap_format_errors(path):
        return format1.decode_file(description, arrays, format2.decode_extension(description))
