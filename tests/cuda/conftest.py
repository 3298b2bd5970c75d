import importlib.util
import shutil
import sys

import pytest

from rbm_widgets.backend import get_backend
from tests.conftest import skip_unless
from tests.cuda import standin
from tests.cuda.standin_cublas import Cublas


@pytest.fixture(scope="package")
def real_cupy():
    skip_unless(importlib.util.find_spec("cupy"), "CuPy, for its NVRTC")
    skip_unless(shutil.which("g++"), "g++, to run CUDA C on the host")
    return importlib.import_module("cupy")


@pytest.fixture(scope="package")
def _installed(real_cupy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standin.RawModule, "nvrtc", real_cupy.cuda.nvrtc)
        patch.setitem(sys.modules, "cupy", standin.cupy)
        patch.setattr("rbm_widgets.backend.cuda.blas.load_library", Cublas)
        get_backend.cache_clear()
        yield
    get_backend.cache_clear()


@pytest.fixture
def machine(_installed):
    """The stand-in GPU, reset after the test."""
    before = dict(vars(standin.machine))
    yield standin.machine
    vars(standin.machine).update(before)


@pytest.fixture
def fresh_machine(machine):
    """The same, before the product has opened it."""
    get_backend.cache_clear()
    yield machine
    get_backend.cache_clear()
