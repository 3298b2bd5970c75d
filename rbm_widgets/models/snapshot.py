"""An energy model at one step, which its methods are functions of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..architectures import EnergyArchitecture
from ..backend import Array, Arrays, Backend
from ..data import Encoding, has_missing_values
from ..evaluation import inference, map_rows
from ..networks import Evidence, Stack, Topology
from ..state import State


class ModelSnapshot(NamedTuple):
    architecture: EnergyArchitecture
    state: State
    backend: Backend

    @property
    def topology(self) -> Topology:
        return self.architecture.get_topology(self.state.layers)

    def map_data(
        self, compute: Callable[[Stack, Evidence], Array], x: Any, dtype: Any = np.float32
    ) -> tuple[np.ndarray, Encoding]:
        """A function of each row of `x`, and the encoding that gives results the format of `x`."""
        rows, encoding = self.architecture.encoding.encode_lazily(x)
        topology, is_incomplete = self.topology, has_missing_values(rows)

        def compute_chunk(arrays: Arrays, chunk: Array) -> Array:
            return compute(topology.bind_arrays(arrays), Evidence.from_rows(chunk, is_incomplete))

        passes = inference.count_passes(topology, is_incomplete, inference.STEPS)
        return map_rows(compute_chunk, self.state, rows, self.backend, dtype, passes), encoding
