"""Objectives, optimizers, and the learner that composes one of each."""

from .defaults import Defaults
from .learner import Learner
from .objectives.base import Objective, TrainingInputs
