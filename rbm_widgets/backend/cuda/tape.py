"""Route each matrix product to cuBLAS, or to a fused loop if an operand is a vector."""

from __future__ import annotations

import numpy as np

from ..tape import LIBRARY_PRODUCT, Instruction, Tape
from ..view import View
from .blas import get_layout


class CudaTape(Tape):
    def multiply_matrices(self, left: View, right: View) -> View:
        shape, depth = (left.shape[0], right.shape[1]), left.shape[1]
        if 1 in (*shape, depth):
            return self._multiply_lines(left, right)
        operands = self._convert_for_blas(left), self._convert_for_blas(right)
        out = self.allocate_view(shape, np.float32)
        self.instructions.append(Instruction(LIBRARY_PRODUCT, (), out, operands))
        return out

    def _multiply_lines(self, left: View, right: View) -> View:
        """Pair each row of `left` with each column of `right`, so that the result can be fused."""
        shape = left.shape[0], right.shape[1]
        lines = left.rearrange_axes(lambda x: x[:, None]), right.rearrange_axes(np.transpose)
        operands = (view.broadcast_to((*shape, left.shape[1])) for view in lines)
        return self.compute_elements("sum", shape, np.float32, *operands)

    def _convert_for_blas(self, matrix: View) -> View:
        if matrix.dtype == np.float32 and get_layout(matrix):
            return matrix
        if matrix.strides[0] == 1 and matrix.strides[1] > 1:  # one copy serves for both x and x.T
            transposed = self._convert_for_blas(matrix.rearrange_axes(np.transpose))
            return transposed.rearrange_axes(np.transpose)
        return self.get_derived(
            "float", matrix, lambda: self.compute_elements("copy", matrix.shape, np.float32, matrix)
        )
