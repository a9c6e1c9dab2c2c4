"""Turns a kernel module into an object file that needs nothing but the C library."""

import functools
import importlib
import sys
from collections import namedtuple
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from .bounds import CheckedArray, checked_pointer
from .calling import ARRAYS, HELPERS, KERNELS, members
from .objects import CHECKED, target_machine
from .primitives import ACCESSES, BODIES, DECLARATIONS

_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": CHECKED}
_C_LIBRARY = {"memcpy", "memmove", "memset", "memcmp", "bcmp"}


def compile_module(name: str) -> bytes:
    machine = target_machine()
    importlib.import_module(name)
    for function in [*BODIES, *HELPERS]:
        _register(function)
    kernels = [function for function in KERNELS if function.__module__ == name]
    linked = llvm.parse_assembly("")
    for function in kernels:
        linked.link_in(_entry_module(function))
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


def _entry_module(function: Callable[..., int]) -> Any:
    """The function behind an entry point of the same name, which takes a pointer to its arguments."""
    body = register_jitable(forceinline=True, **_OPTIONS)(function)
    block = numba.types.Tuple([_numba_type(hint) for hint in members(function).values()])
    signature = numba.int64(numba.types.CPointer(block))
    entry = numba.njit(signature, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        lambda arguments: body(*arguments[0])
    )
    (compiled,) = entry.overloads.values()
    # Numba promises LLVM that signed arithmetic never overflows (nsw), and LLVM drops code where it would.
    # Hashes and sums of packed digits do overflow, and must wrap.
    module = llvm.parse_assembly(compiled.library.get_llvm_str().replace(" nsw ", " "))
    module.get_function(compiled.fndesc.mangled_name).name = function.__name__
    return module


@functools.cache
def _numba_type(hint: Any) -> Any:
    if hint is int or hint is bool:
        return numba.int64
    if hint in ARRAYS:
        array_type = CheckedArray if CHECKED else numba.types.CPointer
        return array_type(numba.from_dtype(ARRAYS[hint]))
    fields = members(hint)
    twin = namedtuple(hint.__name__, fields)  # type: ignore[misc]
    return numba.types.BaseTuple.from_types([_numba_type(member) for member in fields.values()], twin)


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    if function in HELPERS:
        register_jitable(forceinline=HELPERS[function], **_OPTIONS)(function)
        return
    kinds = [_numba_type(hint) for hint in members(function).values()]
    symbol = f"primitive_{function.__name__}"
    parameters = ", ".join(f"{'i64' if kind == numba.int64 else 'ptr'} %{n}" for n, kind in enumerate(kinds))
    source = f"define i64 @{symbol}({parameters}) alwaysinline {{\n{BODIES[function]}\n}}"

    def typer(*arguments: Any) -> Any:
        return numba.int64(*kinds)

    typer.pysig = numba.core.utils.pysignature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)

    @lower_builtin(function, *kinds)  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([_library(context.codegen(), source)])
        if CHECKED:
            arguments = _checked_arguments(function, context, builder, arguments)
        shape = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), arguments)


def _checked_arguments(primitive: Callable[..., Any], context: Any, builder: Any, arguments: Any) -> Any:
    """Emits a primitive's bounds checks, and returns its arguments with bare pointers for those arrays."""
    names, bare = list(members(primitive)), list(arguments)
    for array, size, writes in ACCESSES[primitive]:
        at = names.index(array)
        count = ir.IntType(64)(size) if isinstance(size, int) else arguments[names.index(size)]
        bare[at] = checked_pointer(context, builder, arguments[at], arguments[at + 1], count, writes)
    return bare


@functools.cache
def _library(codegen: Any, source: str) -> Any:
    library = codegen.create_library("primitive")
    module = llvm.parse_assembly(DECLARATIONS + source)
    module.triple, module.data_layout = llvm.get_process_triple(), str(codegen.target_data)
    library.add_llvm_module(module)
    return library


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(compile_module(sys.argv[1]))
