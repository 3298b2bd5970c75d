"""The thread that sends frames to the browser, no faster than they are painted."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from ..training import Run
from .dashboard import Dashboard
from .worker_thread import WorkerThread

#: With this many frames unacknowledged, the tab is closed or hidden; the server would buffer more.
MAX_UNACKNOWLEDGED = 20
#: A busy kernel receives no acknowledgements. It sends every frame for this many seconds, and then
#: at intervals of this fraction of the elapsed time.
FULL_RATE_SECONDS, BACKOFF_FRACTION = 30.0, 1 / 200
STATIC_IMAGE_SECONDS = 5.0


class Publisher:
    #: The start time of the running cell, or None between cells.
    busy_since: ClassVar[float | None] = None

    def __init__(self, run: Run, dashboard: Dashboard, on_sent: Callable[[], None]) -> None:
        self._run, self._dashboard, self._on_sent = run, dashboard, on_sent
        self._lock, self._wake = threading.RLock(), threading.Event()
        self._unacknowledged_count, self._sent_at, self._image_updated_at = 0, 0.0, -math.inf
        self._revision, self._acknowledged_at = -1, 0.0
        run.on_update = self._wake.set
        dashboard.gallery.on_msg(self._handle_acknowledgement)
        self.thread = WorkerThread("publisher", self._wake, self.flush_views)
        self.thread.start()

    def flush_views(self) -> None:
        """Update every view. An error in one is displayed, and never propagates to training."""
        try:
            self._run.refresh_frame()
            self._run.on_settings()
            with self._lock:
                if self.thread.is_open:
                    self._send_frame()
            self._on_sent()
        except Exception as error:
            self.report_error(
                f"The dashboard could not be drawn: {error!r}. Training is not affected."
            )

    def report_error(self, text: str) -> None:
        """Show a message in the header, until it is replaced."""
        with self._lock:
            if self.thread.is_open and text != self._dashboard.header.error_message:
                self._dashboard.header.error_message = text
                self._dashboard.header.update_summary(immediately=True)

    def _send_frame(self) -> None:
        now = time.monotonic()
        is_running = self._run.status == "running"
        busy_since = self.busy_since
        silent_seconds = 0 if busy_since is None else now - max(busy_since, self._acknowledged_at)
        pause = (silent_seconds - FULL_RATE_SECONDS) * BACKOFF_FRACTION
        # The acknowledgements of a slow page may be queued behind the running cell.
        is_backlogged = busy_since is None and self._unacknowledged_count >= MAX_UNACKNOWLEDGED
        if is_running and (is_backlogged or now - self._sent_at < pause):
            return
        revision = self._run.session.revision
        if self._dashboard.header.update_summary(
            immediately=not is_running or revision != self._revision
        ):
            self._dashboard.navigator.update_range(self._run)
        if self._dashboard.draw_frame():
            self._sent_at, self._revision = now, revision
            self._unacknowledged_count += busy_since is None
        if not is_running or (
            now - self._image_updated_at >= STATIC_IMAGE_SECONDS and self._run.frame
        ):
            self._image_updated_at = now
            self._dashboard.update_static_outputs()

    def _handle_acknowledgement(self, _widget: Any, content: Any, _buffers: Any) -> None:
        if "painted" not in content:
            return
        self._unacknowledged_count = min(
            self._unacknowledged_count, self._dashboard.gallery.frame["serial"] - content["painted"]
        )
        self._acknowledged_at = time.monotonic()
        self._wake.set()


@contextmanager
def mark_kernel_busy() -> Iterator[None]:
    before = Publisher.busy_since
    Publisher.busy_since = before or time.monotonic()
    try:
        yield
    finally:
        Publisher.busy_since = before
