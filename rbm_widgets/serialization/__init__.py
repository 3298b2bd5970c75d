"""Models and runs as files. docs/files.md describes the format."""

from .container import FilePath
from .files import read_file, write_file
from .records import ModelRecord, RunRecord, RunView
