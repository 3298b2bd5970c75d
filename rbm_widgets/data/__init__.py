"""Read users' data, encode it as unit states, and sample batches from it."""

from .arrays import to_host
from .batches import Batches
from .data_format import DataFormat
from .encoding import Encoding
from .examples import Examples
from .files import open_data
from .lazy import LazyRows, has_missing_values, iterate_chunks
from .table import Table, as_pair, read_table, resolve_path
from .targets import Targets
from .unit_inference import VisibleUnits
