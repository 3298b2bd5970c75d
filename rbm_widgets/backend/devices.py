"""Turn a device name into a back end."""

from __future__ import annotations

import logging
import re
import sys
from functools import cache
from importlib.util import find_spec

import numpy as np

from .eager import Backend

#: Plain NumPy in float64.
REFERENCE = Backend(np.float64)
#: The element-wise operations that NumPy completes in less time than kernels take to compile.
MAX_REFERENCE_OPERATIONS = 4_000_000
INSTALL_HINT = (
    'It needs an NVIDIA GPU, its driver, and CuPy: pip install "cupy-cuda13x[ctk]" for CUDA 13, or '
    '"cupy-cuda12x[ctk]" for CUDA 12. The extras cuda13 and cuda12 of rbm_widgets do the same.'
)


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(
        r"auto|cpu|numpy|(cuda|cupy)(:\d+)?", device
    ):
        raise ValueError(
            f'device must be "auto", "cpu", "cuda" or "cuda:1" (or "numpy" or "cupy", which run '
            f"without compiling), not {device!r}."
        )


@cache
def get_backend(device: str) -> Backend:
    """Back ends load on first use, so that importing the package stays quick."""
    if device == "numpy":
        return Backend()
    if device == "cpu" or (device == "auto" and not _is_installed("cupy")):
        from .cpu import CpuBackend

        return CpuBackend()

    from .cuda import format_error, open_gpu

    try:
        return get_backend("cuda") if device == "auto" else open_gpu(device)
    except Exception as error:
        if device != "auto":
            raise RuntimeError(
                f'device="{device}" cannot be used ({format_error(error)}). {INSTALL_HINT}'
            ) from error
        reason = format_error(error.__cause__ or error)
        logging.getLogger("rbm_widgets").warning(
            "rbm_widgets: CuPy is installed but unusable (%s), so the CPU is used.", reason
        )
        return get_backend("cpu")


def _is_installed(package: str) -> bool:
    return sys.modules[package] is not None if package in sys.modules else bool(find_spec(package))


def select_backend_for_job(backend: Backend, operations: float) -> Backend:
    """The float64 reference for a small job, and `backend` for a large one."""
    return REFERENCE if operations <= MAX_REFERENCE_OPERATIONS else backend
