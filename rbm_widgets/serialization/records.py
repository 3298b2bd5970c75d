"""The content of a file, independent of its format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..data import Encoding, Targets
from ..state import State
from ..training import RunState
from ..training.history import History
from ..units import Layer


class ModelRecord(NamedTuple):
    #: The name of the public class.
    model_name: str
    seed: int | None
    #: The seed that is used, which is random if `seed` is None; and the calls that drew from it.
    entropy: int
    call_count: int
    init_scale: float | None
    #: The hidden layers that it was constructed with.
    hidden: tuple[Layer, ...]
    encoding: Encoding
    targets: Targets | None
    #: The further fields of its architecture.
    options: Mapping[str, Any]
    state: State
    history: History


class RunView(NamedTuple):
    """What a trainer needs, beyond the run, to look as it did."""

    image_shape: Any = None
    #: The first lines of `to_code`, which create the trainer.
    preamble: Sequence[str] = ()


class RunRecord(NamedTuple):
    #: A file holds no data, so `data` is None after reading.
    run_state: RunState
    history: History
    #: A checksum, or None, for each of `x`, `y`, `validation` and `sample_weight`.
    data_checksums: Mapping[str, int | None]
    view: RunView
