"""The stand-in for cuBLAS, on the memory and the streams of `standin`."""

import numpy as np

from tests.cuda.standin import Fault, get_allocation_ref, require_stream, streams


class Cublas:
    """Column-major, through raw addresses, and strict about leading dimensions."""

    def cublasCreate_v2(self, handle):
        self.stream = self.workspace = None

    def cublasSetStream_v2(self, handle, pointer):
        self.stream, self.workspace = streams[pointer], None

    def cublasSetWorkspace_v2(self, handle, address, size):
        self.workspace = get_allocation_ref(address)

    def cublasSgemm_v2(self, handle, flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        if (
            self.stream is not require_stream("a product", may_capture=True)
            or self.workspace is None
        ):
            raise Fault("cuBLAS is on another stream, or would allocate a workspace")
        left, right, out = map(
            _bind_matrix,
            (a, b, c),
            ((m, k), (k, n), (m, n)),
            (lda, ldb, ldc),
            (flip_a, flip_b, False),
        )
        scale, keep, workspace = alpha._obj.value, beta._obj.value, self.workspace

        def run_on_stream():
            workspace()
            if any(np.shares_memory(out(), x()) for x in (left, right)):
                raise Fault("a product overlaps its operand")
            with np.errstate(all="ignore"):
                out()[...] = scale * (left() @ right()) + (keep * out() if keep else 0)

        self.stream.submit(run_on_stream)


def _bind_matrix(address, shape, leading, flipped):
    (rows, columns), holder = shape[::-1] if flipped else shape, get_allocation_ref(address)
    if leading < rows:
        raise Fault("a leading dimension is too small")

    def create_view():
        stored = np.ndarray(
            (rows, columns), np.float32, holder().bytes, address - holder().start, (4, 4 * leading)
        )
        return stored.T if flipped else stored

    return create_view
