"""The properties of a GPU that decide how work is divided.

Nothing is chosen by timing: the division fixes the order of each sum, and a seeded run must repeat.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

#: Every generated kernel has the same block size, so that any two can share a launch.
BLOCK_THREADS = 256


class Hardware(NamedTuple):
    multiprocessor_count: int

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, int]) -> Hardware:
        """Read a `cupy.cuda.Device.attributes` dictionary."""
        return cls(attributes["MultiProcessorCount"])
