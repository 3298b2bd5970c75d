"""Split long work into bursts, between which Python can handle an interrupt or a change."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator

from .eager import Replay

BURST_SECONDS = 0.027
MAX_GROWTH = 4

#: A generator that yields the step count of each burst.
type Work[Result] = Generator[int, None, Result]


class BurstSizer:
    """Estimates the step count of a burst from timings, starting from one."""

    def __init__(self) -> None:
        self.steps = 1
        #: A multiplier on the default duration of a burst.
        self.duration_factor = 1.0

    def run_burst(self, replay: Replay, steps: int) -> None:
        """Replay at most `self.steps` steps, and update the estimate from their duration."""
        start = time.perf_counter()
        replay(steps)
        affordable_steps = (
            self.duration_factor * BURST_SECONDS * steps / max(time.perf_counter() - start, 1e-9)
        )
        # Overhead dominates a few steps, so a short burst never lowers the estimate.
        if steps >= self.steps or affordable_steps < steps:
            self.steps = max(1, round(min(affordable_steps, MAX_GROWTH * self.steps)))

    def run_bursts(self, replay: Replay, steps: int) -> Work[None]:
        """Replay any number of steps."""
        while steps > 0:
            burst = min(self.steps, steps)
            self.run_burst(replay, burst)
            steps -= burst
            yield burst


def run_to_completion[Result](work: Work[Result], report: Callable[[int], object] = int) -> Result:
    """Exhaust `work`, calling `report` with the step count of each burst."""
    while True:
        try:
            report(next(work))
        except StopIteration as end:
            return end.value
