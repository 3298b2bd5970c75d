"""When a run validates its model, and which state early stopping keeps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ..evaluation.validator import ValidationBudget
from ..learning import Learner
from ..state import State
from .step_schedule import StepSchedule

#: The interval is this fraction of the steps so far, within these limits of steps and of work. The
#: work is in multiply-adds of one product, and takes a second or two.
INTERVAL_FRACTION, MIN_INTERVAL, MAX_INTERVAL, MAX_WORK = 1 / 8, 20, 1_500, 1e11
#: Whatever the budget, the interval is at most this multiple of the steps so far. The second limit
#: is for expensive validations that are only plotted.
MAX_GAP, MAX_PLOTTED_GAP = 0.7, 2.0
#: A run with a length has at least this many validations, if they are cheap enough.
MIN_VALIDATIONS = 20
#: Validations within this many steps of `start_step` do not count towards `patience`.
EARLY_STOPPING_WARMUP_STEPS = 1_000
#: A score has improved if it adds at least this fraction of the total improvement.
TOLERANCE = 2e-3
#: For a likelihood that is only plotted, and for one that is reported or selects the best state.
LIGHT_BUDGET = ValidationBudget(
    exact_work=18, runs=16, variance=0.5, max_steps=250, work_fraction=0.025
)
THOROUGH_BUDGET = ValidationBudget(
    exact_work=28, runs=32, variance=0.1, max_steps=1500, work_fraction=0.3
)


class ScheduledValidation(NamedTuple):
    step: int = 0
    annealing_steps: int = 0


class EarlyStoppingState(NamedTuple):
    """The best state so far, by a score that should increase."""

    state: State | None = None
    step: int = 0
    #: The validations since the last improvement.
    stale_count: int = 0
    score: float = -math.inf
    first_score: float | None = None
    #: The score above which a validation counts as an improvement.
    threshold: float = -math.inf

    def add_score(
        self, score: float, step: int, age: int, read_state: Callable[[], State]
    ) -> EarlyStoppingState:
        """`age` counts the steps since the schedule's `start_step`."""
        first_score = score if self.first_score is None else self.first_score
        stale_count = self.stale_count + (age > EARLY_STOPPING_WARMUP_STEPS)
        result = self._replace(first_score=first_score, stale_count=stale_count)
        if score > self.threshold:
            threshold = score + TOLERANCE * abs(score - first_score)
            result = result._replace(threshold=threshold, stale_count=0)
        if score > self.score:
            result = result._replace(state=read_state(), step=step, score=score)
        return result


def choose_validation_step(
    step: int, schedule: StepSchedule, learner: Learner, cost: float, has_early_stopping: bool
) -> int:
    """`cost` is the training work that keeps a validation within its budget.

    The result depends on steps and sizes alone, never on time, so that a seeded run repeats.
    """
    age, work_per_step = step - schedule.start_step, learner.work_per_step
    interval = min(
        max(MIN_INTERVAL / learner.step_equivalent, INTERVAL_FRACTION * age),
        MAX_INTERVAL,
        MAX_WORK / work_per_step,
    )
    if schedule.end_step is not None:
        interval = min(interval, (schedule.end_step - schedule.start_step) / MIN_VALIDATIONS)
    gap = MAX_GAP if has_early_stopping or cost < MAX_WORK / 2 else MAX_PLOTTED_GAP
    interval = max(interval, min(cost / work_per_step, gap * age))
    return step + max(1, int(min(interval, schedule.count_remaining_steps(step))))
