"""The live trainer. It renders frames, and contains no mathematics."""

from .cards import show
from .comparison import compare
from .trainer import Trainer

__all__ = ["Trainer", "compare", "show"]
