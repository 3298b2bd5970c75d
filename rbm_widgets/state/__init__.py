"""The named arrays of a model and of its training, each with a specification."""

from .builder import StateBuilder, apply_edit, resize_layer, restart_stage
from .specs import ArrayRole, ArraySpec, Axes, ParameterSpec, Spec, add_prefix, select_prefix
from .state import State
