"""Compile a function to machine code for this processor."""

from __future__ import annotations

import os
import threading
from functools import cache

import llvmlite.binding as llvm

from . import kernel_cache
from .ir import Function

#: Set to an LLVM processor name, such as `generic` or `haswell`, to compile for that one instead.
PROCESSOR_VARIABLE = "RBM_WIDGETS_CPU"

_lock = threading.Lock()
_engines: list[llvm.ExecutionEngine] = []  # each owns its machine code


@cache
def _get_processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if name := os.environ.get(PROCESSOR_VARIABLE):
        return name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def is_x86() -> bool:
    return bool(llvm.get_process_triple().startswith("x86_64"))


def has_wide_registers() -> bool:
    """Whether there are 32 vector registers of 16 floats each."""
    return "+avx512f" in _get_processor()[1]


def compile_function(code: Function) -> int:
    """The address of the compiled function, which lives as long as the process."""
    with _lock:
        name, features = _get_processor()
        target = llvm.Target.from_triple(triple := llvm.get_process_triple())
        machine, text = target.create_target_machine(name, features, opt=2, jit=True), str(code)
        source = f"{llvm.llvm_version_info} {triple} {name} {features}\n{text}"
        if (compiled := kernel_cache.load_code(source)) is None:
            kernel_cache.store_code(
                source, compiled := machine.emit_object(_optimize_module(text, machine))
            )
        for symbol, address in code.symbols.items():
            llvm.add_symbol(symbol, address)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address("main"))


def _optimize_module(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module
