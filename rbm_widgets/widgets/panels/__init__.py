"""The tabs of the workbench. Each can be shown alone, and is idle while it is not visible."""

from .base import Panel, PanelContext
from .dream import DreamPanel
from .fit import FitPanel
from .inspect import InspectPanel
from .understand import UnderstandPanel

__all__ = ["DreamPanel", "FitPanel", "InspectPanel", "Panel", "PanelContext", "UnderstandPanel"]
