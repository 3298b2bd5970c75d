"""The thread for a trainer's slower measurements: health checks, watches and panels."""

import math
import threading
import time
from collections.abc import Callable

from ..insight import Finding, diagnose_modes, diagnose_run
from ..models import Model
from .panels import Panel, PanelContext
from .worker_thread import WorkerThread

#: The minimum interval between two runs of a task, and their maximum fraction of the time.
HEALTH_SECONDS, HEALTH_FRACTION = 3.0, 0.005
MODES_SECONDS, MODES_FRACTION = 5.0, 0.02
WATCH_SECONDS, WATCH_FRACTION = 0.1, 0.1


class ThrottledTask:
    """A task that reruns when the model changes, within a fraction of the time."""

    def __init__(
        self,
        context: PanelContext,
        work: Callable[[], None],
        interval_seconds: float,
        fraction: float,
    ) -> None:
        self._context = context
        self._work = work
        self._interval_seconds = interval_seconds
        self._fraction = fraction
        self._last_version: object = None
        self.due = time.monotonic() + interval_seconds

    def run_now(self) -> None:
        start_time, self._last_version = time.thread_time(), self._version
        try:
            self._work()
        finally:
            self.due = time.monotonic() + max(
                self._interval_seconds, (time.thread_time() - start_time) / self._fraction
            )

    def run_if_stale(self) -> None:
        if self._last_version != self._version:
            self.run_now()

    def run_if_due(self) -> float | None:
        """Run if due, or return the seconds until then. The interval is shorter when paused."""
        if self._last_version == self._version:
            return None
        if self._context.run.status != "running":
            self.due = min(self.due, time.monotonic() + min(self._interval_seconds, 0.5))
        if (wait := self.due - time.monotonic()) > 0:
            return wait
        self.run_now()
        return None

    @property
    def _version(self) -> object:
        return self._context.version, self._context.run.status == "failed"


class BackgroundWorker:
    def __init__(
        self, context: PanelContext, wake: threading.Event, on_result: Callable[[], None]
    ) -> None:
        #: The findings of each health task.
        self._findings: dict[str, list[Finding]] = {"run": [], "modes": []}
        self.panels: list[Panel] = []
        self.watches: dict[str, Callable[[Model], float]] = {}
        self.health_tasks = (
            ThrottledTask(context, self._check_run, HEALTH_SECONDS, HEALTH_FRACTION),
            ThrottledTask(context, self._check_modes, MODES_SECONDS, MODES_FRACTION),
        )
        self.watch_task = ThrottledTask(
            context, self._evaluate_watches, WATCH_SECONDS, WATCH_FRACTION
        )
        self._context, self._on_result = context, on_result
        self.thread = WorkerThread("panels", wake, self._run_due_tasks)
        self.thread.start()

    @property
    def findings(self) -> list[Finding]:
        return [finding for findings in self._findings.values() for finding in findings]

    def clear_findings(self) -> None:
        self._findings = {name: [] for name in self._findings}

    def _run_due_tasks(self) -> float | None:
        tasks = [
            *(x.run_if_due for x in self.health_tasks),
            self.watch_task.run_if_due,
            *(x.refresh_if_due for x in self.panels),
        ]
        waits = [self._run_task(task) for task in tasks if self.thread.is_open]
        return min(filter(None, waits), default=None)

    def _run_task(self, task: Callable[[], float | None]) -> float | None:
        try:
            return task()
        except Exception as error:
            self._context.report_error(
                f"A panel could not be drawn: {error!r}. Training is not affected."
            )
            return None

    def _check_run(self) -> None:
        has_diverged = isinstance(self._context.run.error, ArithmeticError)
        self._set_findings("run", diagnose_run(self._context.take_snapshot(), has_diverged))

    def _check_modes(self) -> None:
        self._set_findings("modes", diagnose_modes(self._context.take_snapshot()))

    def _set_findings(self, task_name: str, findings: list[Finding]) -> None:
        if findings != self._findings[task_name]:
            self._findings[task_name] = findings
            self._on_result()

    def _evaluate_watches(self) -> None:
        run = self._context.run
        if not self.watches:
            return
        with run.store.lock:
            (step, revision) = self._context.version
            model = self._context.model.copy_with_state(run.store.read_snapshot())
        for name, function in list(self.watches.items()):
            try:
                value = float(function(model))
            except Exception as error:
                value = math.nan
                self._context.report_error(
                    f"The watch {name!r} raised {error!r}. Training is not affected."
                )
            with run.store.lock:
                if revision == run.session.revision:
                    run.session.history.add_scores(step, {name: value})
        self._on_result()
