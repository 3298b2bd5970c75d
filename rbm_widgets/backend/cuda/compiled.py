"""The CUDA back end: generated kernels and cuBLAS products, replayed as graphs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from ..cores import count_available_cores
from ..eager import Replay
from ..fuse import Group
from ..kernel import Stage, describe_group
from ..recording import RecordingBackend
from ..tape import Tape
from .blas import WORKSPACE_BYTES, Blas
from .device import CupyBackend
from .graph import GraphCache
from .hardware import BLOCK_THREADS, Hardware
from .schedule import schedule_stages, split_group
from .source import KernelCall, write_kernel, write_module
from .tape import CudaTape


class CudaBackend(RecordingBackend, CupyBackend):
    def __init__(self, device_index: int, name: str) -> None:
        super().__init__(device_index, name)
        self.hardware = Hardware.from_attributes(self.cupy.cuda.Device(device_index).attributes)
        self._functions: dict[str, Any] = {}
        self._lock = threading.Lock()
        with self.activate():
            self._blas = Blas()

    def create_tape(self) -> Tape:
        return CudaTape()

    def schedule_groups(self, groups: list[Group]) -> list[Stage]:
        return schedule_stages(
            [describe_group(part) for group in groups for part in split_group(group)]
        )

    def assemble_program(self, stages: list[Stage]) -> Replay:
        calls = [
            None if s[0].is_library_product else write_kernel(s, self.hardware) for s in stages
        ]
        self._compile_kernels(call.definition for call in calls if call)
        nodes = [self._bind_node(*pair) for pair in zip(stages, calls, strict=True)]
        products = [node for node, call in zip(nodes, calls, strict=True) if not call]
        # Graphs of different programs may run at once, so each has a workspace of its own.
        workspace = (
            self.allocate_array((WORKSPACE_BYTES,), np.dtype(np.uint8)) if products else None
        )

        def enqueue_nodes(sequence: list[Callable[[], None]], stream: Any, count: int) -> None:
            with self._lock:
                if workspace is not None:
                    self._blas.set_stream(stream, workspace)
                for node in sequence * count:
                    node()

        with self.activate() as stream:
            # This loads cuBLAS's kernels, and writes only temporaries.
            enqueue_nodes(products, stream, 1)
        invariant_count = sum(stage[0].is_invariant for stage in stages)
        prologue, step = (
            GraphCache(partial(enqueue_nodes, sequence), len(sequence)) if sequence else None
            for sequence in (nodes[:invariant_count], nodes[invariant_count:])
        )

        def replay_steps(times: int) -> None:
            with self.activate() as stream:
                if prologue:
                    prologue.launch_repetitions(stream, 1)
                if step:
                    step.launch_repetitions(stream, times)

        return replay_steps

    def _bind_node(self, stage: Stage, call: KernelCall | None) -> Callable[[], None]:
        """The closure keeps the stage, and so its memory, alive."""

        def launch_node() -> None:
            if call is None:
                self._blas.multiply_matrices(*stage[0].views)
            elif call.block_count:
                sizes = (call.block_count,), (BLOCK_THREADS,)
                function = self._functions[call.definition]
                function(*sizes, call.arguments, shared_mem=call.shared_bytes)

        return launch_node

    def _compile_kernels(self, definitions: Iterable[str]) -> None:
        """Compile the uncached kernels, as one module for each core."""
        if missing := [text for text in dict.fromkeys(definitions) if text not in self._functions]:
            count = min(len(missing), count_available_cores())
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(self._compile_module, (missing[n::count] for n in range(count))))

    def _compile_module(self, definitions: list[str]) -> None:
        named = {f"kernel{index}": text for index, text in enumerate(definitions)}
        with self.activate():
            module = self.cupy.RawModule(code=write_module(named))
            for name, text in named.items():
                self._functions[text] = module.get_function(name)
