"""Run tasks on a `concurrent.futures` executor or a Dask client."""

from __future__ import annotations

import pickle
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

#: Called as `work(shared, task)`.
TaskFunction = Callable[[Any, Any], Any]


def run_tasks(
    executor: Any, work: TaskFunction, shared: Any, tasks: Sequence[Any]
) -> Generator[tuple[int, Any], None, None]:
    """Yield each task's index, with its result or its exception, in order of completion.

    `shared` is sent to each worker once. Closing the generator cancels the pending tasks.
    """
    if executor is None:
        for index, task in enumerate(tasks):
            yield index, _capture_outcome(work, shared, task)
        return
    if not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be a concurrent.futures executor or a Dask client, not "
            f"{type(executor).__name__}."
        )
    with ExitStack() as stack:
        as_completed: Any = futures.as_completed
        options: dict[str, Any] = {}
        if hasattr(executor, "scatter"):
            (shared,) = executor.scatter([_OpaqueValue(shared)], broadcast=True, hash=False)
            as_completed, options = sys.modules["distributed"].as_completed, {"pure": False}
        elif isinstance(executor, futures.ProcessPoolExecutor):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "shared"
            path.write_bytes(pickle.dumps(shared, pickle.HIGHEST_PROTOCOL))
            shared = path
        else:
            shared = _OpaqueValue(shared)
        pending = {}
        for index, task in enumerate(tasks):
            try:
                future = executor.submit(_run_task, work, shared, _OpaqueValue(task), **options)
                pending[future] = index
            except futures.BrokenExecutor as error:
                yield index, error
        stack.callback(lambda: [future.cancel() for future in pending])
        for future in as_completed(list(pending)):
            yield pending.pop(future), _capture_outcome(future.result)


class _OpaqueValue:
    """Prevents Dask from traversing a value."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _run_task(work: TaskFunction, shared: _OpaqueValue | Path, task: _OpaqueValue) -> Any:
    return work(_load_shared(shared) if isinstance(shared, Path) else shared.content, task.content)


@lru_cache(maxsize=1)
def _load_shared(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _capture_outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def get_worker_device(device: str) -> str:
    """The device for this worker. A Dask cluster's workers are assigned GPUs round-robin."""
    from .backend import get_backend

    distributed = sys.modules.get("distributed")
    if distributed is None or device not in ("auto", "cuda") or get_backend(device).name != "cuda":
        return device
    try:
        name = distributed.get_worker().name
    except ValueError:
        return device
    number = name if isinstance(name, int) else 0
    return f"cuda:{number % sys.modules['cupy'].cuda.runtime.getDeviceCount()}"
