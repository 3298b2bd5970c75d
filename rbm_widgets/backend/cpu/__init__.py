"""The CPU back end: fused loops, compiled by LLVM and replayed without the GIL."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ..eager import Array, Arrays, Replay
from ..kernel import Kernel, Launch, Stage
from ..recording import RecordingBackend
from ..tape import Instruction, Tape
from ..trace import REAL_FUNCTIONS, Traced
from ..view import CACHE_LINE, View, create_view
from .arguments import KernelFunction, pack_arguments
from .jit import compile_function
from .loops import FusedLoop
from .product import LANES, choose_tile_shape, get_panel_width
from .replay import Program, Task
from .routines import LIST_MARGIN, ROUTINES

#: Bytes after each array that a kernel's last vector may read.
OVERRUN_BYTES = LANES * 8
#: Up to this many terms or rows, a product does not repay an index list or a transpose.
MAX_OUTER_PRODUCT_DEPTH, MAX_DOT_PRODUCT_ROWS = 4, 2
#: The cost of a line routine relative to a sum, and of a function relative to an addition.
ROUTINE_COST, FUNCTION_COST = 8, 48


class CpuTape(Tape):
    is_padded = True

    def multiply_matrices(self, left: View, right: View) -> View:
        (row_count, depth), column_count = left.shape, right.shape[1]
        shape = row_count, column_count
        right = self.get_derived("float", right, lambda: self.cast_view(right, np.float32))
        if 0 < depth <= MAX_OUTER_PRODUCT_DEPTH:
            return self._sum_outer_products(self.cast_view(left, np.float32), right)
        left = self._pack_rows(left if left.dtype == bool else self.cast_view(left, np.float32))

        def broadcast_rows(matrix: View) -> View:
            return matrix.rearrange_axes(lambda x: x[:, None]).broadcast_to(
                (*shape, matrix.shape[1])
            )

        def broadcast_columns(matrix: View) -> View:
            return matrix.rearrange_axes(np.transpose).broadcast_to((*shape, depth))

        if column_count == 1:
            return self.compute_elements(
                "sum", shape, np.float32, broadcast_rows(left), broadcast_columns(right)
            )
        if row_count <= MAX_DOT_PRODUCT_ROWS and _is_transposed(right):
            floats = self.cast_view(left, np.float32)  # once, rather than for each column
            return self.compute_elements(
                "sum", shape, np.float32, broadcast_rows(floats), broadcast_columns(right)
            )
        nonzero_indices = self.get_derived(
            "listed",
            left,
            lambda: self.compute_lines("list_non_zeros", left, depth + LIST_MARGIN, np.int32),
        )
        right = self._pack_panels(right) if _is_transposed(right) else self._pack_rows(right)
        return self.compute_elements(
            "product",
            shape,
            np.float32,
            broadcast_rows(left),
            broadcast_rows(nonzero_indices),
            broadcast_columns(right),
        )

    def _sum_outer_products(self, left: View, right: View) -> View:
        """Element-wise work, which fuses with what follows."""
        a = Traced(self, left.rearrange_axes(np.transpose)).copy()
        b = Traced(self, self._pack_rows(right))
        terms = [a[k, :, None] * b[k] for k in range(len(b))]
        return sum(terms[1:], terms[0]).view

    def _pack_rows(self, matrix: View) -> View:
        """The matrix with each row contiguous."""
        if _is_transposed(matrix):
            return self.get_derived(
                "transposed",
                matrix,
                lambda: self.compute_lines("transpose", matrix, matrix.shape[1], matrix.dtype),
            )
        if matrix.strides[1] == 1 or matrix.shape[1] == 1:
            return matrix
        return self.compute_elements("copy", matrix.shape, matrix.dtype, matrix)

    def _pack_panels(self, matrix: View) -> View:
        """A transposed matrix as panels of columns, with the strides of `get_panel_offset`."""

        def transpose_to_panels() -> View:
            (depth, column_count), width = matrix.shape, get_panel_width()
            storage = self.allocate_view(
                (math.ceil(column_count / width) * width * depth,), matrix.dtype
            )
            out = storage._replace(shape=matrix.shape, strides=(width, depth))
            self.instructions.append(Instruction("transpose_to_panels", (depth,), out, (matrix,)))
            return out

        return self.get_derived("panels", matrix, transpose_to_panels)


def _is_transposed(matrix: View) -> bool:
    return matrix.strides[0] == 1 and matrix.strides[1] != 1 and matrix.shape[1] > 1


class CpuBackend(RecordingBackend):
    """Results do not depend on `max_threads`, which defaults to the number of cores."""

    def __init__(self, max_threads: int | None = None) -> None:
        super().__init__()
        self.name, self.max_threads = "cpu", max_threads

    def allocate_array(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        view = create_view(shape, dtype, is_padded=True)
        raw = np.zeros(view.buffer.size * dtype.itemsize + CACHE_LINE + OVERRUN_BYTES, np.uint8)
        strides = [stride * dtype.itemsize for stride in view.strides]
        return np.ndarray(shape, dtype, raw.data, -raw.ctypes.data % CACHE_LINE, strides)

    def create_tape(self) -> Tape:
        return CpuTape()

    def assemble_program(self, stages: list[Stage]) -> Replay:
        return Program(
            [_create_task(launch) for stage in stages for launch in stage], self.max_threads
        )

    def _allocate_result(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Its rows are not padded, so that a plain array can be substituted for it."""
        return self.allocate_array((math.prod(shape),), dtype).reshape(shape)

    def _replay_into(self, replay: Replay, results: Arrays, destination: np.ndarray) -> None:
        if isinstance(replay, Program):
            replay.redirect_output(results["out"], destination)
            replay(1)
        else:
            super()._replay_into(replay, results, destination)


def _create_task(launch: Launch) -> Task:
    sheet_count, row_count, column_count = launch.shape
    statements = launch.kernel.statements
    if products := {s for s in statements if s.op == "product"}:
        depths = {launch.views[s.slots[2]]: launch.views[s.slots[0]].shape[-1] for s in products}
        tile = choose_tile_shape(row_count, column_count, sum(depths.values()))
    else:
        tile = 4, column_count if sheet_count * row_count > 16 else LANES
    tile_count = sheet_count * math.ceil(row_count / tile[0]) * math.ceil(column_count / tile[1])
    terms = [launch.views[s.slots[0]].shape[-1] for s in statements if s.slots and s.op != "take"]
    operations = sum(FUNCTION_COST if s.op in REAL_FUNCTIONS else 1 for s in statements)
    cycles = math.prod(launch.shape) / LANES * (operations + sum(terms)) / 2
    cycles *= ROUTINE_COST if statements[0].op in ROUTINES else 1
    address = _compile_kernel(launch.kernel)
    return Task(address, pack_arguments(launch, tile), tile_count, cycles, launch)


@cache
def _compile_kernel(kernel: Kernel) -> int:
    code = KernelFunction(kernel)
    if routine := ROUTINES.get(kernel.statements[0].op):
        routine(code)
    else:
        FusedLoop(code, kernel).emit_kernel()
    return compile_function(code)
