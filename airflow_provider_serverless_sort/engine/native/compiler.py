"""Turns a kernel module into object files that need nothing but the C library."""

import importlib
import sys
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import msgspec

from .calling import KERNELS
from .numba_internals import kernel_module
from .targets import Target

_C_LIBRARY = {"memcpy", "memmove", "memset", "memcmp", "bcmp"}


def link_module(name: str) -> Any:
    """Returns the kernels of a Python module as one LLVM module, not yet tuned for any processor."""
    importlib.import_module(name)
    kernels = [function for function in KERNELS if function.__module__ == name]
    linked = llvm.parse_assembly("")
    for function in kernels:
        linked.link_in(kernel_module(function))
    exported = {function.__name__ for function in kernels}
    for value in [*linked.functions, *linked.global_variables]:
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    return linked


def object_file(portable: Any, target: Target) -> bytes:
    """Returns machine code for `target`. Every target lays out words and pointers alike."""
    machine = target.machine()
    linked = portable.clone()
    linked.triple = target.triple
    linked.data_layout = str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(3)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(linked, builder)
    needed = {f.name for f in linked.functions if f.is_declaration and not f.name.startswith("llvm.")}
    if needed - _C_LIBRARY:
        raise TypeError(f"A kernel needs Python: it calls {sorted(needed - _C_LIBRARY)}.")
    return bytes(machine.emit_object(linked))


if __name__ == "__main__":
    module = link_module(sys.argv[1])
    for file, target in msgspec.json.decode(sys.stdin.read(), type=dict[str, Target]).items():
        Path(sys.argv[2], file).write_bytes(object_file(module, target))
