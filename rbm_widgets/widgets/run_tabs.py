"""The tabs that act on the whole run: forking it, and exporting it."""

from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets

from ..settings import parse_assignments
from . import assets


class CodeView(anywidget.AnyWidget):
    """The run as a script, and buttons that download it and the figures."""

    _esm = assets.read_module("code.js")
    _css = assets.read_asset("dashboard.css")
    code = traitlets.Unicode().tag(sync=True)

    def __init__(self, script: Callable[[], str], png: Callable[[], bytes]) -> None:
        super().__init__()
        self._script, self._png = script, png
        self.on_msg(self._handle_message)

    def _handle_message(self, _widget: Any, content: Any, _buffers: Any) -> None:
        self.code = self._script()
        if name := content.get("download"):
            data = self._png() if name.endswith(".png") else self.code.encode()
            self.send({"name": name, "requestId": content["requestId"]}, [data])


class ForkView(ipywidgets.VBox):
    """`fork(settings)` starts one, and returns a widget that compares all so far."""

    def __init__(
        self, fork: Callable[[dict[str, Any]], Any], report_error: Callable[[str], None]
    ) -> None:
        text = ipywidgets.Text(description="a fork with", placeholder="sampler=pt k=2")
        button = ipywidgets.Button(description="Start fork", tooltip="Train a copy beside this run")
        tools = ipywidgets.Box([text.add_class("rbm-wide"), button]).add_class("rbm-tools")
        super().__init__([tools])
        self.add_class("rbm-part").add_class("rbm-tab")

        shown: list[Any] = []

        def start_fork(_: object) -> None:
            try:
                report_error("")
                shown.append(fork(parse_assignments(text.value)))
            except (ValueError, TypeError) as error:
                report_error(str(error))
                return
            self.children = [tools, shown[-1]]
            while len(shown) > 1:
                shown.pop(0).close()

        button.on_click(start_fork)
