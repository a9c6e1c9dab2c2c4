"""Turns a kernel module into an object file that needs nothing but the C library."""

import importlib
import sys
from pathlib import Path

import llvmlite.binding as llvm

from .calling import KERNELS
from .numba_internals import kernel_module
from .objects import target_machine

_C_LIBRARY = {"memcpy", "memmove", "memset", "memcmp", "bcmp"}


def compile_module(name: str) -> bytes:
    machine = target_machine()
    importlib.import_module(name)
    kernels = [function for function in KERNELS if function.__module__ == name]
    linked = llvm.parse_assembly("")
    for function in kernels:
        linked.link_in(kernel_module(function))
    exported = {function.__name__ for function in kernels}
    for value in [*linked.functions, *linked.global_variables]:
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(3)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(linked, builder)
    needed = {f.name for f in linked.functions if f.is_declaration and not f.name.startswith("llvm.")}
    if needed - _C_LIBRARY:
        raise TypeError(f"A kernel in {name} needs Python: it calls {sorted(needed - _C_LIBRARY)}.")
    return bytes(machine.emit_object(linked))


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(compile_module(sys.argv[1]))
