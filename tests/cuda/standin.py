"""A strict stand-in for the part of CuPy that the product uses.

Kernels are compiled twice: by NVRTC, which must accept them, and by g++, whose code is run. Work
waits on its stream until that is synchronised, and holds addresses only, as it does on a GPU. Each
misuse that a real GPU would fail on, even intermittently, raises `Fault`.
"""

import ctypes
import functools
import re
import subprocess
import tempfile
import threading
import types
import weakref
from pathlib import Path

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

EMULATOR = Path(__file__).with_name("emulator.h").read_text()
GUARD, GUARD_BYTE, POISON = 256, 0x3C, 0xFF
#: Every CuPy name that has been called, with the keywords that it was given.
USED = set()
#: The failures that a test can inject.
machine = types.SimpleNamespace(
    n_devices=2,
    free_bytes=np.inf,
    spoiled_captures=0,
    captures=0,
    bytes_read=0,
    multiprocessor_count=132,
)
MAX_SHARED_BYTES = 48 * 1024

_thread = threading.local()
_allocations = weakref.WeakSet()
streams = weakref.WeakValueDictionary()


class Fault(BaseException):
    """No fallback in the product may swallow it."""


def record_api_call(name):
    def decorate(function):
        @functools.wraps(function)
        def call_and_record(*args, **options):
            USED.add((name, tuple(options)))
            return function(*args, **options)

        return call_and_record

    return decorate


def require_stream(action, may_capture=False):
    if not (stack := getattr(_thread, "streams", None)):
        raise Fault(f"{action} on the default stream")
    if stack[-1].captured is not None and not may_capture:
        raise Fault(f"{action} during capture")
    return stack[-1]


class Allocation:
    def __init__(self, n_bytes):
        require_stream("allocation")
        if n_bytes > machine.free_bytes:
            raise MemoryError(f"Out of memory allocating {n_bytes:,} bytes")
        self.raw = np.full(n_bytes + 2 * GUARD, GUARD_BYTE, np.uint8)
        self.bytes = self.raw[GUARD:-GUARD]
        self.bytes[:] = POISON
        self.start, self.device = self.raw.ctypes.data + GUARD, getattr(_thread, "device", 0)
        _allocations.add(self)

    def check_guards(self):
        if (self.raw[:GUARD] != GUARD_BYTE).any() or (self.raw[-GUARD:] != GUARD_BYTE).any():
            raise Fault("write out of bounds")


def get_allocation_ref(address):
    """A function that gives the allocation at an address for as long as that is alive."""
    for allocation in list(_allocations):
        if allocation.start <= address < allocation.start + max(len(allocation.bytes), 1):
            if allocation.device != getattr(_thread, "device", 0):
                raise Fault("memory of another GPU")
            reference = weakref.ref(allocation)
            return lambda reference=reference: reference() or _raise_fault("freed memory")
    return _raise_fault("an address that is not on the device")


def _raise_fault(message):
    raise Fault(message)


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, values, owner):
        self._values, self._owner = values, owner
        for name in "shape", "dtype", "ndim", "size", "strides":
            setattr(self, name, getattr(values, name))
        self.data = types.SimpleNamespace(ptr=values.ctypes.data)
        self.device = types.SimpleNamespace(id=owner.device)

    def __array__(self, *_, **__):
        raise Fault("hidden transfer or synchronisation")

    __bool__ = __float__ = __int__ = __index__ = __array__

    def __len__(self):
        return len(self._values)

    @record_api_call("ndarray.get")
    def get(self, out=None):
        if getattr(_thread, "streams", None):
            require_stream("transfer").synchronize()
        machine.bytes_read += self._values.nbytes
        if out is None:
            return self._values.copy()
        if (out.dtype, out.shape, out.flags.c_contiguous) != (self.dtype, self.shape, True):
            raise Fault("a transfer between unlike arrays")
        out[...] = self._values
        return out

    @record_api_call("ndarray.set")
    def set(self, values):
        if (values.dtype, values.shape) != (
            self.dtype,
            self.shape,
        ) or not self._values.flags.c_contiguous:
            raise Fault("a transfer between unlike arrays")
        require_stream("transfer").submit(lambda: np.copyto(self._values, values))

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return self._run_eagerly(ufunc.__name__, getattr(ufunc, method), *args, **options)

    def __array_function__(self, function, _types, args, options):
        return self._run_eagerly(function.__name__, function, *args, **options)

    def __getitem__(self, key):
        if isinstance(key, ndarray) and key.dtype != bool:
            return self._run_eagerly("ndarray.__getitem__", np.ndarray.__getitem__, self, key)
        key = key if isinstance(key, tuple) else (key,)
        return ndarray(self._values[key if ... in key else (*key, ...)], self._owner)

    def __setitem__(self, key, values):
        self._run_eagerly("ndarray.__setitem__", np.ndarray.__setitem__, self, key, values)

    @property
    def T(self):
        return ndarray(self._values.T, self._owner)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(
            self._run_eagerly, f"ndarray.{name}", getattr(np.ndarray, name), self
        )

    def _run_eagerly(self, name, function, *args, **options):
        USED.add((name, tuple(options)))
        require_stream("eager work").synchronize()
        result = function(
            *_unwrap_operand(args), **{key: _unwrap_operand(x) for key, x in options.items()}
        )
        if result is None or "out" in options:
            return options.get("out", [None])[0]
        if isinstance(result, np.ndarray) and np.may_share_memory(result, self._owner.bytes):
            return ndarray(result, self._owner)
        return _upload_array(np.asarray(result))


def _unwrap_operand(x):
    if isinstance(x, np.ndarray):
        raise Fault("a host array in device work")
    return (
        type(x)(map(_unwrap_operand, x))
        if isinstance(x, list | tuple)
        else x._values
        if isinstance(x, ndarray)
        else x
    )


def _allocate_array(shape, dtype):
    owner = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(owner.bytes.view(dtype).reshape(shape), owner)


def _upload_array(values):
    array = _allocate_array(values.shape, values.dtype)
    array._values[...] = values
    return array


@record_api_call("asarray")
def asarray(values):
    """What a user's cell calls, on its own stream."""
    with Stream(non_blocking=True):
        return _upload_array(np.asarray(values))


class Device:
    @record_api_call("cuda.Device")
    def __init__(self, number):
        self.id = number
        self.attributes = {"MultiProcessorCount": machine.multiprocessor_count}

    def __enter__(self):
        self._before, _thread.device = getattr(_thread, "device", 0), self.id

    def __exit__(self, *_):
        _thread.device = self._before


class Stream:
    @record_api_call("cuda.Stream")
    def __init__(self, *, non_blocking):
        assert non_blocking
        self.ptr, self.captured, self._waiting, self._user = id(self), None, [], None
        streams[self.ptr] = self

    def __enter__(self):
        if self._user not in (None, threading.get_ident()):
            raise Fault("two threads on one stream")
        self._user = threading.get_ident()
        vars(_thread).setdefault("streams", []).append(self)

    def __exit__(self, *_):
        _thread.streams.pop()
        self._user = None

    def submit(self, work):
        (self._waiting if self.captured is None else self.captured).append(work)

    @record_api_call("cuda.Stream.synchronize")
    def synchronize(self):
        if self.captured is not None:
            raise Fault("synchronisation during capture")
        waiting, self._waiting = self._waiting, []
        for work in waiting:
            work()

    @record_api_call("cuda.Stream.begin_capture")
    def begin_capture(self):
        self.captured = []

    @record_api_call("cuda.Stream.end_capture")
    def end_capture(self):
        nodes, self.captured = self.captured, None
        machine.captures += 1
        if machine.spoiled_captures:
            machine.spoiled_captures -= 1
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        return types.SimpleNamespace(
            launch=record_api_call("cuda.Graph.launch")(
                lambda stream: [stream.submit(n) for n in nodes]
            )
        )


_C_TYPES = {
    "bool": np.bool_,
    "float": np.float32,
    "double": np.float64,
    "int": np.int32,
    "long long": np.int64,
    "unsigned": np.uint32,
    "unsigned long long": np.uint64,
    "unsigned char": np.uint8,
}
_LAUNCHER = """extern "C" int launch_{name}(unsigned grid, unsigned block, unsigned shared_bytes,
                                            {parameters}) {{
    return run_grid(grid, block, shared_bytes, [&] {{ {name}({names}); }});
}}"""
_EMULATOR_FAULTS = {1: "a write outside shared memory", 2: "a barrier that some threads miss"}


class RawModule:
    #: Set by the tests to the real `cupy.cuda.nvrtc`.
    nvrtc = None

    @record_api_call("RawModule")
    def __init__(self, *, code):
        require_stream("compilation")
        self._compile_for_gpu(code)
        signatures = dict(re.findall(r"__global__ void \S+, \d+\) (\w+)\((.*?)\)", code))
        self._types = {
            name: [p.rpartition(" ")[0] for p in parameters.split(", ")]
            for name, parameters in signatures.items()
        }
        launchers = [
            _LAUNCHER.format(
                name=name,
                parameters=parameters,
                names=", ".join(re.findall(r"(\w+)(?:,|$)", parameters)),
            )
            for name, parameters in signatures.items()
        ]
        source = "\n".join([EMULATOR, code.replace('extern "C" ', ""), *launchers])
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/kernels.so"
            # The sanitiser traps on a misaligned vector load, as a GPU does.
            command = ["g++", "-O0", "-shared", "-fPIC", "-fsanitize=alignment"]
            command += ["-fno-sanitize-recover", "-xc++", "-", "-o", path]
            subprocess.run(command, input=source.encode(), check=True)
            self._library = ctypes.PyDLL(path)  # the GIL protects the emulator's global state

    def _compile_for_gpu(self, code):
        program = self.nvrtc.createProgram(code, "kernels.cu", (), ())
        architecture = "--gpu-architecture=compute_75"
        try:
            self.nvrtc.compileProgram(program, (architecture, "--Ofast-compile=max"))
        except RuntimeError:
            raise Fault(f"NVRTC refused a kernel: {self.nvrtc.getProgramLog(program)}") from None
        finally:
            self.nvrtc.destroyProgram(program)

    @record_api_call("RawModule.get_function")
    def get_function(self, name):
        return RawKernel(getattr(self._library, f"launch_{name}"), self._types[name])


class RawKernel:
    def __init__(self, function, c_types):
        self._function, self._c_types = function, c_types

    @record_api_call("RawKernel.__call__")
    def __call__(self, grid, block, arguments, *, shared_mem):
        if shared_mem > MAX_SHARED_BYTES:
            raise Fault("too much shared memory")
        values, holders, function = [], [], self._function
        for kind, argument in zip(self._c_types, arguments, strict=True):
            if type(argument) is not (np.uint64 if "*" in kind else _C_TYPES[kind]):
                raise Fault(f"{type(argument).__name__} passed as {kind}")
            values.append(np.ctypeslib.as_ctypes_type(type(argument))(argument.item()))
            holders += [get_allocation_ref(int(argument))] if "*" in kind else []

        def run_on_stream():
            allocations = [holder() for holder in holders]
            if status := function(*grid, *block, shared_mem, *values):
                raise Fault(_EMULATOR_FAULTS[status])
            for allocation in allocations:
                allocation.check_guards()

        require_stream("a launch", may_capture=True).submit(run_on_stream)


@record_api_call("cuda.runtime.getDeviceCount")
def _get_device_count():
    if not machine.n_devices:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.n_devices


cupy = types.ModuleType("cupy")
vars(cupy).update(
    ndarray=ndarray,
    empty=record_api_call("empty")(_allocate_array),
    asarray=asarray,
    RawModule=RawModule,
)
cupy.cuda = types.SimpleNamespace(
    Device=Device, Stream=Stream, runtime=types.SimpleNamespace(getDeviceCount=_get_device_count)
)
