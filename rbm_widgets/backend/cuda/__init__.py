"""Open a GPU, with the fastest back end that passes a self-test on it."""

from __future__ import annotations

import numpy as np

from ..eager import Arrays, Backend
from ..functions import sigmoid
from ..noise import Noise, create_key
from .compiled import CudaBackend
from .device import CupyBackend
from .graph import log


def open_gpu(device: str) -> Backend:
    """The back end for a name such as "cuda:1". Errors of CuPy and the driver propagate."""
    import cupy

    kind, _, index = device.partition(":")
    # This comes first, since a failed Stream() prints a traceback of its own.
    if (count := cupy.cuda.runtime.getDeviceCount()) <= int(index or 0):
        raise RuntimeError(f"CUDA sees {count} GPU{'s' * (count != 1)}, numbered from 0")
    if kind == "cupy":
        return _verify_backend(CupyBackend(int(index or 0), device))
    try:
        return _verify_backend(CudaBackend(int(index or 0), device))
    except MemoryError:
        raise
    except Exception as error:
        fallback = open_gpu(device.replace("cuda", "cupy"))
        log.warning(
            "rbm_widgets: compiled steps fail on this GPU (%s), so it runs plain CuPy.",
            format_error(error),
        )
        return fallback


def format_error(error: BaseException) -> str:
    """An error in one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _verify_backend(backend: Backend) -> Backend:
    if not np.allclose(_run_test_steps(backend), _run_test_steps(Backend(np.float64)), atol=1e-4):
        raise RuntimeError("a test step differs from the float64 reference")
    return backend


def _run_test_steps(backend: Backend) -> np.ndarray:
    """A few steps with each kind of operation, so small that no draw lies near its threshold."""

    def update_matrix(arrays: Arrays) -> None:
        matrix, count = arrays["matrix"], arrays["count"]
        rows = arrays["rows"][count + np.arange(3, like=count)]
        probabilities = sigmoid(rows @ matrix)
        bits = Noise(arrays["key"], count).uniform(probabilities.shape) < probabilities
        error = rows - bits @ matrix.T
        matrix += 0.01 * (error.T @ bits - matrix.mean(axis=0))
        count += 1

    rng = np.random.default_rng(0)
    values = {"matrix": rng.normal(0, 0.1, (131, 5)), "rows": rng.random((12, 131))}
    arrays = backend.upload_arrays({**values, "key": create_key(0), "count": np.zeros(1, np.int64)})
    backend.record_step(update_matrix, arrays)(9)
    return backend.read_array(arrays["matrix"])
