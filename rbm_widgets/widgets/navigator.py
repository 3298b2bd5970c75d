"""The row under the curves: the tabs, undo, and the timeline."""

from typing import Any

import anywidget
import traitlets

from ..training import Run
from . import assets


class Navigator(anywidget.AnyWidget):
    _esm = assets.read_module("navigator.js")
    _css = assets.read_asset("dashboard.css")
    tabs: Any = traitlets.List().tag(sync=True)
    tab = traitlets.Unicode("Overview").tag(sync=True)
    step_range: Any = traitlets.Dict({"first": 0, "last": 0, "undo": ""}).tag(sync=True)

    def update_range(self, run: Run) -> None:
        tree, session = run.checkpointer.tree, run.session
        path, undo_points = tree.path, tree.undo_points[-1:]
        undone = (
            session.run_state.events[len(undo_points[0].checkpoint.run_state.events) :]
            if undo_points
            else ()
        )
        self.step_range = {
            "first": path[0].checkpoint.step if path else session.run_state.step,
            "last": session.run_state.step,
            "undo": f"Undo {undone[0].label if undone else 'the last change'}"
            if undo_points
            else "",
        }
