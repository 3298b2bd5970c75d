"""Run compiled kernels in order, on several threads, without the GIL."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..cores import count_available_cores
from ..kernel import Launch
from .arguments import redirect_arguments
from .ir import INT, Function, Pointer, Value, Variable
from .jit import compile_function, is_x86
from .threads import ThreadChooser

#: The least work, in approximate processor cycles, that is given to another thread.
MIN_PART_CYCLES = 6_000
#: The work below which the GIL stays held, since reacquiring it from a busy cell takes 5 ms.
MAX_CYCLES_WITH_GIL = 3_000_000
SPINS_BEFORE_YIELDING = 4_000
_FLUSH_SUBNORMALS = 0x8040
#: The words between two counters, which prevent false sharing.
_COUNTER_SPACING = 16


class Task(NamedTuple):
    """A compiled kernel with its argument block."""

    address: int
    block: np.ndarray
    tile_count: int
    cycles: float
    #: It owns the memory. Invariant tasks come first, and run once before all the steps.
    launch: Launch


class Program:
    """A recorded step. Each task's tiles are divided into parts.

    A thread claims the same part of every task, so that its data stays in its own cache, and then
    any unclaimed part. A worker that starts late or never therefore blocks nothing.
    """

    def __init__(self, tasks: list[Task], max_threads: int | None = None) -> None:
        self._tasks = tasks
        self._redirected: dict[int, np.ndarray] = {}
        self._cycles = sum(task.cycles for task in tasks)
        self._invariant_count = sum(task.launch.is_invariant for task in tasks)
        useful_threads = int(self._cycles // (8 * MIN_PART_CYCLES))
        self.threads = ThreadChooser(
            max(1, min(max_threads or count_available_cores(), useful_threads))
        )
        self._jobs = {n: self._divide_tasks(n) for n in self.threads.choices}
        signature: Any = None, *[ctypes.c_int64] * 6
        self._without_gil = ctypes.CFUNCTYPE(*signature)(_compile_worker())
        self._with_gil = ctypes.PYFUNCTYPE(*signature)(_compile_worker())

    def __call__(self, times: int) -> None:
        if times * self._cycles < MAX_CYCLES_WITH_GIL:
            self._run_worker(self._with_gil, 0, 1, times, np.zeros(2 * _COUNTER_SPACING, INT))
            return
        for thread_count, step_count in self.threads.plan_steps(times):
            start = time.perf_counter()
            counters = np.zeros((1 + thread_count) * _COUNTER_SPACING, INT)
            with suppress(RuntimeError):  # no thread can start, as during interpreter shutdown
                for n in range(1, thread_count):
                    _get_thread_pool().submit(
                        self._run_worker, self._without_gil, n, thread_count, step_count, counters
                    )
            self._run_worker(self._without_gil, 0, thread_count, step_count, counters)
            self.threads.report_timing(thread_count, step_count, time.perf_counter() - start)

    def redirect_output(self, array: np.ndarray, other: np.ndarray) -> None:
        """Make the recorded writes to one array go to another."""
        assert (array.shape, array.dtype, True) == (other.shape, other.dtype, other.flags.carray)
        self._redirected[id(array)] = other
        for task in self._tasks:
            redirect_arguments(task.block, task.launch, array, other)

    def _run_worker(
        self, work: Any, thread: int, thread_count: int, times: int, counters: Any
    ) -> None:
        """Return once every job is done. A late worker keeps `self`, and its memory, alive."""
        jobs = self._jobs[thread_count]
        work(
            jobs.ctypes.data,
            self._invariant_count,
            len(jobs) - self._invariant_count,
            times,
            counters.ctypes.data,
            thread,
        )

    def _divide_tasks(self, thread_count: int) -> np.ndarray:
        jobs = []
        for address, block, tile_count, cycles, _ in self._tasks:
            part_count = max(1, min(thread_count, tile_count, int(cycles // MIN_PART_CYCLES)))
            jobs.append((address, block.ctypes.data, part_count))
        return np.array(jobs, INT)


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count_available_cores(), "rbm_widgets helper")


if hasattr(os, "register_at_fork"):  # a forked worker has none of its parent's threads
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


@cache
def _compile_worker() -> int:
    """The counters hold the number of finished parts, then the last job that claimed each part."""
    code = Function(6)
    _, invariant_count, repeated_count, times, _, thread = code.parameters
    jobs, counters = (code.to_pointer(code.parameters[n], INT) for n in (0, 4))

    def load_counter(counter: Pointer) -> Value:
        return code.emit_value(f"load atomic i64, {counter} acquire, align 8", INT)

    def update_counter(op: str, counter: Pointer, value: Any) -> Value:
        return code.emit_value(
            f"atomicrmw {op} {counter}, {code.create_constant(value)} acq_rel", INT
        )

    def wait_for(done_count: Value) -> None:
        spins = Variable(code.create_constant(0))
        with code.emit_loop() as continue_if:
            continue_if(load_counter(counters) < done_count)
            spins.value = spins.value + 1
            with code.emit_if(spins.value > SPINS_BEFORE_YIELDING):
                code.emit_call(code.link_symbol("yield", _get_yield_address()))

    # Optimizer moments decay into subnormal numbers, which are slow on many x86 processors.
    before, flushing = code.allocate_stack(np.int32, 1), code.allocate_stack(np.int32, 1)
    if is_x86():
        code.call_intrinsic("x86.sse.stmxcsr", None, before)
        flushing.store(before.load() | _FLUSH_SUBNORMALS)
        code.call_intrinsic("x86.sse.ldmxcsr", None, flushing)

    expected_done = Variable(code.create_constant(0))
    for number in code.range(1, invariant_count + times * repeated_count + 1):
        repeated_index = (number - 1 - invariant_count).clamp_below(0) % repeated_count.clamp_below(
            1
        )
        job = jobs + ((number - 1).clamp_above(invariant_count) + repeated_index) * 3
        part_count = job[2]
        for attempt in code.range(0, code.where(thread < part_count, part_count, 0)):
            part = (thread + attempt) % part_count
            claim = counters + (part + 1) * _COUNTER_SPACING
            with (
                code.emit_if(load_counter(claim) < number),
                code.emit_if(update_counter("max", claim, number) < number),
            ):
                code.emit_call(job[0], job[1], part, part_count)
                update_counter("add", counters, 1)
        expected_done.value = expected_done.value + part_count
        wait_for(expected_done.value)

    if is_x86():
        code.call_intrinsic("x86.sse.ldmxcsr", None, before)
    return compile_function(code)


def _get_yield_address() -> int | None:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value
