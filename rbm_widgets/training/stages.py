"""Which stage of a model a run trains, and with which learner."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from ..backend import Backend
from ..evaluation import Observer
from ..learning import Learner, Objective, TrainingInputs
from ..settings import Settings, Stage
from ..state import State, restart_stage
from ..state.roles import STAGE_NUMBER
from .model_store import ModelStore


class Trainable(Protocol):
    """All that a run knows of a model's architecture."""

    @property
    def model_name(self) -> str: ...

    def get_stages(self, state: State) -> tuple[Stage, ...]: ...

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]: ...

    def get_backend(self, store: ModelStore) -> Backend: ...

    def compute_log_jacobians(self, rows: np.ndarray) -> np.ndarray: ...


class StagePlan(NamedTuple):
    #: Its settings include the stage, and any automatic length.
    learner: Learner
    observer: Observer
    stages: tuple[Stage, ...]


def resolve_stage(architecture: Trainable, inputs: TrainingInputs) -> StagePlan:
    """The plan of the stage that is due. It raises for settings that a later stage would refuse."""
    stages, requested = architecture.get_stages(inputs.state), inputs.requested
    stage = requested.stage or get_current_stage(inputs.state, stages)
    if stage not in stages:
        raise ValueError(
            f"{architecture.model_name} trains in one stage (got stage={stage!r}). "
            "Remove the argument."
            if stages == (None,)
            else f"stage must be one of {', '.join(map(repr, stages))}, not {stage!r}."
        )
    remaining = [stage] if requested.stage else stages[stages.index(stage) :]
    (objective, observer), *later = (architecture.create_stage(x, inputs) for x in remaining)
    for name in objective.unused_settings:
        if (value := getattr(requested, name)) != getattr(Settings, name):
            raise ValueError(
                f"{architecture.model_name} does not support {name} (got {name}={value!r}). "
                "Remove the argument."
            )
    settings = replace(objective.settings, stage=stage)
    if later and not settings.has_length:
        settings = replace(settings, steps=inputs.defaults.count_stage_steps(settings, inputs.data))
    return StagePlan(Learner(objective, settings), observer, stages)


def get_current_stage(state: State, stages: tuple[Stage, ...]) -> Stage:
    return int(state[STAGE_NUMBER][0]) or stages[-1]


def enter_stage(state: State, stage: Stage) -> State:
    number = np.full(1, stage if isinstance(stage, int) else 0, np.int64)
    return restart_stage(state).with_values({STAGE_NUMBER: number})
