"""The buttons, and the run's status line."""

import time
from collections import deque
from typing import Any

import anywidget
import traitlets

from ..insight import Finding
from ..models import Model
from ..training import Run
from . import assets

#: Seconds over which the speed is measured, and between updates of the counters.
SPEED_WINDOW, COUNTER_SECONDS = 2.0, 0.25
STAGES: dict[Any, str] = {"joint": "joint training", "up_down": "up-down"}


class Header(anywidget.AnyWidget):
    _esm = assets.read_module("header.js")
    _css = assets.read_asset("dashboard.css")
    summary = traitlets.Dict().tag(sync=True)

    def __init__(self, model: Model, run: Run) -> None:
        self._model, self._run = model, run
        self._readings: deque[tuple[float, int]] = deque()
        self._shown_at = 0.0
        #: An error of the dashboard itself, such as an invalid value in a control.
        self.error_message = ""
        #: The number of the layer that the user chose to display, if any.
        self.layer: int | None = None
        self.findings: list[Finding] = []
        self.is_stale = False
        super().__init__(summary=self._create_summary())

    def update_summary(self, *, immediately: bool) -> bool:
        """Return whether it was due."""
        is_due = (
            immediately or self.is_stale or time.monotonic() - self._shown_at >= COUNTER_SECONDS
        )
        if is_due := is_due or self._get_status() != self.summary["status"]:
            self.is_stale = False
            self.summary, self._shown_at = self._create_summary(), time.monotonic()
        return is_due

    def _get_status(self) -> str:
        run, session = self._run, self._run.session
        is_first = session.executor.frame_sampler.frame is None and run.status in (
            "ready",
            "running",
        )
        return (
            "compiling"
            if is_first or (session.executor.is_compiling and run.status == "running")
            else run.status
        )

    def _create_summary(self) -> dict[str, Any]:
        run, session = self._run, self._run.session
        schedule, step = session.run_state.schedule, session.run_state.step
        counts = [
            f"epoch {session.run_state.epoch:,.1f}",
            f"step {step:,}" + (f" of {schedule.end_step:,}" if schedule.end_step else ""),
        ]
        if speed := self._measure_speed(step):
            counts.append(f"{speed:,.{int(speed < 10)}f} steps/s")
        return {
            "status": self._get_status(),
            "model": " · ".join(
                (self._model.describe(), self._model.device, session.run_state.data.describe())
            ),
            "counts": " · ".join(counts),
            "progress": None
            if schedule.end_step is None
            else min(
                (step - schedule.start_step) / max(schedule.end_step - schedule.start_step, 1), 1
            ),
            "message": " ".join(filter(None, [run.message, self.error_message])),
            "is_error": run.error is not None or bool(self.error_message),
            "findings": [{"text": x.text, "remedy": x.remedy} for x in self.findings],
            **self._create_diagram(),
        }

    def _create_diagram(self) -> dict[str, Any]:
        """It is omitted for a model with one hidden layer and no couplings."""
        layers = self._model.layers
        stage = self._run.session.settings.stage
        stages = self._run.session.plan.stages
        n_hidden = len(self._model.hidden_layers)
        if stage is None and n_hidden < 2 and not (n_hidden and layers[0].is_coupled):
            return {"layers": [], "stage": "", "advances": False}
        top = stage if isinstance(stage, int) else n_hidden
        lowest = top - 1 if isinstance(stage, int) else 0
        shown = min(top if self.layer is None else self.layer, top)
        name = STAGES.get(stage, f"layer {stage}")
        return {
            "layers": [
                {
                    "name": layer.name.replace("_", " "),
                    "size": f"{layer.size:,}",
                    "active": lowest <= n <= top or (n > n_hidden == top),
                    "shown": n == shown,
                    "showable": 0 < n <= top or layer.is_coupled,
                }
                for n, layer in enumerate(layers)
            ],
            "stage": f"stage {stages.index(stage) + 1} of {len(stages)}: {name}" if stage else "",
            "advances": stage != stages[-1],
        }

    def _measure_speed(self, step: int) -> float:
        now, readings = time.monotonic(), self._readings
        if self._get_status() != "running":
            readings.clear()
            return 0
        readings.append((now, step))
        while len(readings) > 2 and now - readings[1][0] > SPEED_WINDOW:
            readings.popleft()
        start_time, start_step = readings[0]
        return (
            (step - start_step) / (now - start_time) if now - start_time >= COUNTER_SECONDS else 0
        )
