"""The length of a run, and its position in the decay of the learning rate."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..learning.schedules import Decay
from ..settings import Settings


class StepSchedule(NamedTuple):
    #: The step at which the length was set, or the stage began.
    start_step: int = 0
    decay_start_step: int = 0
    end_step: int | None = None

    @classmethod
    def start_at(cls, step: int, settings: Settings, epochs_per_step: float) -> StepSchedule:
        length = settings.steps
        if settings.epochs is not None:
            length = math.ceil(round(settings.epochs / epochs_per_step, 6))
        return cls(step, step, None if length is None else step + length)

    def count_remaining_steps(self, step: int) -> float:
        return math.inf if self.end_step is None else self.end_step - step

    def get_decay(self, schedule: str) -> Decay:
        length = None if self.end_step is None else self.end_step - self.decay_start_step
        return Decay.from_schedule(schedule, length)

    def scale_about(self, step: int, factor: float) -> StepSchedule:
        """With `factor` times as many steps remaining, from the same point of the decay."""
        if self.end_step is None:
            return self
        start, decay_start = (step - round((step - earlier) * factor) for earlier in self[:2])
        return StepSchedule(start, decay_start, step + math.ceil((self.end_step - step) * factor))
