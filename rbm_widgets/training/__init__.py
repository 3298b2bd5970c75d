"""The one loop that trains a model, and everything that may change a model while it does."""

from .device_state import DivergenceError
from .fitting import fit_with_progress
from .frames import Frame
from .model_store import ModelStore
from .run import Run
from .run_state import Checkpoint, RunState
from .session import TrainingSession
from .stages import StagePlan, resolve_stage
