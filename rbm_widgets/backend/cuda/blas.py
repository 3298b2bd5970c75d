"""cuBLAS through ctypes. CuPy's wrapper raises during graph capture."""

from __future__ import annotations

import ctypes
from typing import Any

from ..view import View

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
PROTOTYPES: dict[str, list[Any]] = {
    "cublasCreate_v2": [_POINTER],
    "cublasSetStream_v2": [_POINTER, _POINTER],
    "cublasSetWorkspace_v2": [_POINTER, _POINTER, ctypes.c_size_t],
    "cublasSgemm_v2": [
        _POINTER,
        *[_INT] * 5,
        _POINTER,
        *[_POINTER, _INT] * 2,
        _POINTER,
        _POINTER,
        _INT,
    ],
}
WORKSPACE_BYTES = 32 << 20
_ALLOCATION_FAILED = 3
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)


def load_library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib  # it comes with CuPy, and finds CuPy's copy

    library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, arguments in PROTOTYPES.items():
        getattr(library, name).argtypes = arguments
    return library


def get_address(view: View) -> int:
    return view.buffer.memory.data.ptr + view.offset * view.dtype.itemsize


def get_layout(matrix: View) -> tuple[bool, int] | None:
    """Whether it is stored by columns, and its leading dimension. None if BLAS cannot read it."""
    for by_columns, axes in (False, (0, 1)), (True, (1, 0)):
        (line_count, length), (across, along) = (
            [sizes[n] for n in axes] for sizes in (matrix.shape, matrix.strides)
        )
        if (along == 1 or length == 1) and (across >= length or line_count == 1):
            return by_columns, max(across, length)
    return None


class Blas:
    """A private handle, in full float32 regardless of CuPy's TF32 setting. Not thread-safe."""

    def __init__(self) -> None:
        self._library, self._handle = load_library(), _POINTER()
        self._call_library("cublasCreate_v2", ctypes.byref(self._handle))

    def set_stream(self, stream: Any, workspace: Any) -> None:
        # Setting the stream resets the workspace.
        self._call_library("cublasSetStream_v2", self._handle, stream.ptr)
        self._call_library(
            "cublasSetWorkspace_v2", self._handle, workspace.data.ptr, workspace.size
        )

    def multiply_matrices(self, left: View, right: View, out: View) -> None:
        """cuBLAS is column-major, so this computes out' = right' left'."""
        layouts: list[Any] = [get_layout(matrix) for matrix in (right, left, out)]
        (flip_right, right_step), (flip_left, left_step), (_, out_step) = layouts
        sizes = right.shape[1], left.shape[0], left.shape[1]
        operands = get_address(right), right_step, get_address(left), left_step
        self._call_library(
            "cublasSgemm_v2", self._handle, flip_right, flip_left, *sizes,
            ctypes.byref(_ONE), *operands, ctypes.byref(_ZERO), get_address(out), out_step,
        )  # fmt: skip

    def _call_library(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            kind = MemoryError if status == _ALLOCATION_FAILED else RuntimeError
            raise kind(f"{name} failed with cuBLAS status {status}")
