"""Compiles kernels to LLVM modules. This is the only file that imports Numba.

It leans on what Numba does not document: the options that leave out its runtime and wrappers, the compiled
function's LLVM text, name and calling convention, and the objects that lowering functions are given.
"""

import functools
import inspect
import operator
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from .calling import ARRAYS, HELPERS, ArrayBounds, members
from .objects import CHECKED
from .primitives import ACCESSES, BODIES, DECLARATIONS

_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": CHECKED}
_WORD = ir.IntType(64)
#: Numba's functions take places for the result and an exception, then the arguments, and return a status.
_ENTRY_POINT = """
declare i32 @"{body}"(ptr, ptr, ptr)
define i32 @"{name}"(ptr %block) {{
    %exception = alloca ptr
    %arguments = getelementptr i64, ptr %block, i64 1
    %status = call i32 @"{body}"(ptr %block, ptr %exception, ptr %arguments)
    ret i32 %status
}}
"""


def kernel_module(function: Callable[..., int]) -> Any:
    """Returns an LLVM module with a C function of the kernel's name. See `calling` for how it is called."""
    for callee in [*BODIES, *HELPERS]:
        _register(callee)
    body = register_jitable(forceinline=True, **_OPTIONS)(function)
    block = types.Tuple([_numba_type(hint) for hint in members(function).values()])
    signature = numba.int64(types.CPointer(block))
    entry = numba.njit(signature, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        lambda arguments: body(*arguments[0])
    )
    (compiled,) = entry.overloads.values()
    # Numba promises LLVM that signed arithmetic never overflows (nsw), and LLVM drops code where it would.
    # Hashes and sums of packed digits do overflow, and must wrap.
    module = llvm.parse_assembly(compiled.library.get_llvm_str().replace(" nsw ", " "))
    entry_point = _ENTRY_POINT.format(name=function.__name__, body=compiled.fndesc.mangled_name)
    module.link_in(llvm.parse_assembly(entry_point))
    return module


@functools.cache
def _numba_type(hint: Any) -> Any:
    if hint is int or hint is bool:
        return numba.int64
    if hint in ARRAYS:
        array_type = CheckedArray if CHECKED else types.CPointer
        return array_type(numba.from_dtype(ARRAYS[hint]))
    fields = members(hint)
    twin = namedtuple(hint.__name__, fields)  # type: ignore[misc]
    return types.BaseTuple.from_types([_numba_type(member) for member in fields.values()], twin)


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    """Lets kernels call a helper or a primitive."""
    if function in HELPERS:
        register_jitable(forceinline=HELPERS[function], **_OPTIONS)(function)
        return
    kinds = [_numba_type(hint) for hint in members(function).values()]
    symbol = f"primitive_{function.__name__}"
    parameters = ", ".join(f"{'i64' if kind == numba.int64 else 'ptr'} %{n}" for n, kind in enumerate(kinds))
    source = f"define i64 @{symbol}({parameters}) alwaysinline {{\n{BODIES[function]}\n}}"

    def typer(*arguments: Any) -> Any:
        return numba.int64(*kinds)

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)

    @lower_builtin(function, *kinds)  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([_library(context.codegen(), source)])
        if CHECKED:
            arguments = _checked_arguments(function, context, builder, arguments)
        shape = ir.FunctionType(_WORD, [argument.type for argument in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), arguments)


def _checked_arguments(primitive: Callable[..., Any], context: Any, builder: Any, arguments: Any) -> Any:
    """Emits a primitive's bounds checks, and returns its arguments with bare pointers for those arrays."""
    names = list(members(primitive))
    bare = list(arguments)
    for array, size, writes in ACCESSES[primitive]:
        at = names.index(array)
        count = _WORD(size) if isinstance(size, int) else arguments[names.index(size)]
        bare[at] = _checked_pointer(context, builder, arguments[at], arguments[at + 1], count, writes)
    return bare


@functools.cache
def _library(codegen: Any, source: str) -> Any:
    library = codegen.create_library("primitive")
    module = llvm.parse_assembly(DECLARATIONS + source)
    module.triple = llvm.get_process_triple()
    module.data_layout = str(codegen.target_data)
    library.add_llvm_module(module)
    return library


class CheckedArray(types.CPointer):  # type: ignore[misc]
    """An array in the checked build: a pointer to its `ArrayBounds`.

    An access outside it is not made. The kernel notes the place there, and returns a status that is not 0.
    """

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"checked {dtype}*"


register_model(CheckedArray)(models.PointerModel)


def _checked_pointer(context: Any, builder: Any, array: Any, start: Any, count: Any, writes: bool) -> Any:
    """Emits the check for `count` items from `start`, and returns the pointer to the array's first item."""
    words = builder.bitcast(array, _WORD.as_pointer())

    def field(name: str) -> Any:
        return builder.gep(words, [_WORD(getattr(ArrayBounds, name).offset // 8)])

    size = builder.load(field("writable" if writes else "size"))
    # Compared as unsigned, a negative start or count is beyond every size.
    starts_outside = builder.icmp_unsigned(">", start, size)
    ends_outside = builder.icmp_unsigned(">", count, builder.sub(size, start))
    with builder.if_then(builder.or_(starts_outside, ends_outside), likely=False):
        builder.store(start, field("refused_start"))
        builder.store(count, field("refused_count"))
        context.call_conv.return_exc(builder)
    return builder.inttoptr(builder.load(field("address")), array.type)


def _item_pointer(context: Any, builder: Any, signature: Any, arguments: Any, writes: bool) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(_checked_pointer(context, builder, arguments[0], index, _WORD(1), writes), [index])


@lower_builtin(operator.getitem, CheckedArray, types.Integer)  # type: ignore[untyped-decorator]
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_item_pointer(context, builder, signature, arguments, writes=False))


@lower_builtin(operator.setitem, CheckedArray, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _item_pointer(context, builder, signature, arguments, writes=True))
