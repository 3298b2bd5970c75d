"""The interface of an optimizer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ...backend import Arrays, Backend, Replay
from ...data import Batches
from ...settings import OPTIMIZER_TYPES
from ...state import ArrayRole, StateBuilder
from ...state.roles import STEP_COUNT
from ..objectives.base import Objective
from ..schedules import SCHEDULE_STEPS

#: The steps that an optimizer has taken since its arrays were created.
AGE = ArrayRole("age")


class Optimizer(ABC):
    #: Its value of the setting `optimizer`.
    name: ClassVar[str]
    #: Whether it needs the objective's value, which an estimate from chains lacks.
    requires_loss: ClassVar[bool] = False
    #: The evaluations of the objective in a step.
    evaluation_count: int = 1

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OPTIMIZER_TYPES[cls.name] = cls

    def __init__(self, objective: Objective) -> None:
        self.objective, self.settings = objective, objective.settings
        #: The arrays to zero when the parametrization changes.
        self.momentum_names: list[str] = []
        self._age = AGE.create_spec(self.name)

    @abstractmethod
    def record_step(self, backend: Backend, arrays: Arrays, batches: Batches) -> Replay: ...

    def create_arrays(self, builder: StateBuilder) -> None:
        builder.declare_array(self._age, np.zeros(1, np.int64))

    def _advance_counters(self, arrays: Arrays, batches: Batches) -> None:
        for name in STEP_COUNT, SCHEDULE_STEPS, self._age.name:
            arrays[name][...] += 1
        batches.advance_cursor(arrays)
