"""Repeat a sequence of GPU calls as CUDA graphs, many repetitions to a launch."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

#: Repetitions and nodes in a graph: enough to hide a launch, few enough to capture quickly.
GRAPH_LENGTHS, MAX_NODES = (64, 8, 1), 1_500
#: Another thread's device-wide synchronisation can invalidate a capture, so it is tried again.
CAPTURE_ATTEMPTS = 3

log = logging.getLogger("rbm_widgets")


class GraphCache:
    """Captures graphs when they are first needed.

    `enqueue(stream, count)` puts `count` repetitions on a stream, and neither allocates nor
    transfers. It must own all the memory that the graphs point to.
    """

    def __init__(self, enqueue: Callable[[Any, int], None], node_count: int) -> None:
        self._enqueue = enqueue
        self._lengths = [max(1, min(n, MAX_NODES // node_count)) for n in GRAPH_LENGTHS]
        self._graphs: dict[int, Any] = {}
        self._failure_count = 0

    def launch_repetitions(self, stream: Any, count: int) -> None:
        """Without a graph the same kernels are launched one by one, with the same results."""
        for length in self._lengths:
            if count >= length and (graph := self._get_graph(stream, length)) is not None:
                for _ in range(count // length):
                    graph.launch(stream)
                count %= length
        if count:
            self._enqueue(stream, count)

    def _get_graph(self, stream: Any, length: int) -> Any:
        if length not in self._graphs and self._failure_count < CAPTURE_ATTEMPTS:
            try:
                stream.begin_capture()
                try:
                    self._enqueue(stream, length)
                finally:
                    graph = stream.end_capture()  # always, or the stream stays in capture
                self._graphs[length] = graph
            except RuntimeError as error:
                self._failure_count += 1
                if self._failure_count == 1:
                    log.warning(
                        "rbm_widgets: graph capture failed (%s), so kernels are launched singly.",
                        error,
                    )
        return self._graphs.get(length)
