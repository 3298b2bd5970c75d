"""The frames that a live run measures of its model, and how often."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..evaluation import Monitor
from ..units import Layer

#: The seconds between two frames, and the fraction of all time that measuring them may take.
MIN_INTERVAL, MAX_INTERVAL, FRAME_FRACTION = 0.045, 1.0, 0.1


class Frame(NamedTuple):
    """Small pictures of the model at one step, as arrays on the encoded scale."""

    step: int
    layers: tuple[Layer, ...]
    pictures: Mapping[str, np.ndarray]


class FrameSampler:
    """Holds the latest frame, which `is_stale` once the model has changed."""

    def __init__(self) -> None:
        self.frame: Frame | None = None
        self.is_stale, self._due_time = True, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_time

    def capture_frame(self, monitor: Monitor, step: int, *, pictures: bool) -> dict[str, float]:
        """Replace `frame`, and return the scores that were measured with it."""
        start_time = time.monotonic()
        scores, arrays = monitor.measure_frame(pictures=pictures)
        self.frame, self.is_stale = Frame(step, monitor.observer.layers, arrays), False
        now = time.monotonic()
        self._due_time = now + min(
            max((now - start_time) / FRAME_FRACTION, MIN_INTERVAL), MAX_INTERVAL
        )
        return scores
