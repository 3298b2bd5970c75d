"""A control for each setting, generated from its definition."""

import math
import threading
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import ipywidgets

from ..settings import SETTINGS, Choice, Names, Number, Setting, Settings, format_value

#: The first four of these that a model uses are always visible.
MAIN_SETTINGS = "learning_rate", "k", "batch_size", "sampler", "dropout", "optimizer"


class Controls(ipywidgets.VBox):
    """The main settings in a row, and the rest collapsed. `change(name, value)` applies one."""

    def __init__(
        self, settings: Settings, unused: Container[str], change: Callable[[str, Any], None]
    ) -> None:
        self._change, self._thread_state = change, threading.local()
        self.by_name = {
            name: _create_control(name, setting)
            for name, setting in SETTINGS.items()
            if name not in unused
        }
        self.show_settings(settings)
        for name, control in self.by_name.items():
            control.observe(partial(self._handle_change, name), "value")
            control.add_class(f"rbm-setting-{name}")
        first = [name for name in MAIN_SETTINGS if name not in unused][:4]
        main = ipywidgets.Box([self.by_name[name] for name in first])
        rest = ipywidgets.Box(
            [control for name, control in self.by_name.items() if name not in first]
        )
        main.add_class("rbm-controls").add_class("rbm-main")
        rest.add_class("rbm-controls")
        super().__init__([main, ipywidgets.Accordion([rest], titles=("More settings",))])

    def show_settings(self, settings: Settings) -> None:
        """Show these settings, without calling `change`."""
        self._thread_state.is_syncing = True
        try:
            for name, control in self.by_name.items():
                _set_control_value(control, getattr(settings, name))
        finally:
            self._thread_state.is_syncing = False

    def _handle_change(self, name: str, change: Any) -> None:
        if not getattr(self._thread_state, "is_syncing", False):
            is_text = isinstance(change.owner, ipywidgets.Text)
            value = _parse_text(SETTINGS[name], change.new) if is_text else change.new
            self._change(
                name,
                float(f"{value:.2g}")
                if isinstance(change.owner, ipywidgets.FloatLogSlider)
                else value,
            )


def _create_control(name: str, setting: Setting) -> Any:
    common, kind = {"description": name, "tooltip": setting.doc}, setting.kind
    if isinstance(kind, Choice):
        return ipywidgets.Dropdown(options=tuple(kind.options), **common)
    common["continuous_update"] = False  # type: ignore[assignment]
    if not isinstance(kind, Number) or kind.slider_range is None:
        return ipywidgets.Text(placeholder=setting.unset.replace("`", "") or "none", **common)
    if kind.is_integer:
        return ipywidgets.IntSlider(min=kind.slider_range[0], max=kind.slider_range[1], **common)
    low, high = map(math.log10, kind.slider_range)
    return ipywidgets.FloatLogSlider(min=low, max=high, step=0.05, readout_format=".2g", **common)


def _set_control_value(control: Any, value: Any) -> None:
    """A slider's range expands to include a value that a cell has set."""
    if isinstance(control, ipywidgets.Text):
        value = format_value(value, 12)
    elif isinstance(control, ipywidgets.IntSlider):
        control.max = max(control.max, value)
    elif isinstance(control, ipywidgets.FloatLogSlider) and value > 0:
        control.min = min(control.min, math.floor(math.log10(value)))
        control.max = max(control.max, math.ceil(math.log10(value)))
    control.value = value


def _parse_text(setting: Setting, text: str) -> Any:
    """Non-numeric text is returned unchanged, so that the setting's validator reports it."""
    if isinstance(setting.kind, Names):
        return tuple(text.replace(",", " ").split())
    try:
        return float(text) if text.strip() else None
    except ValueError:
        return text
