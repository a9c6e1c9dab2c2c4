"""Arrays as the checked build compiles them: every access is compared with the array's size first.

A checked array is a pointer to the words of `calling.Extent`. An access outside it is not made: the kernel
notes the place in the extent and stops with a status that is not 0.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from .calling import Extent

_WORD = ir.IntType(64)


class CheckedArray(types.CPointer):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"checked {dtype}*"


register_model(CheckedArray)(models.PointerModel)


def checked_pointer(context: Any, builder: Any, array: Any, start: Any, count: Any, writes: bool) -> Any:
    """Emits the check for `count` items from `start`, and returns the pointer to the array's first item."""
    words = builder.bitcast(array, _WORD.as_pointer())

    def field(name: str) -> Any:
        return builder.gep(words, [_WORD(getattr(Extent, name).offset // 8)])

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
    return builder.gep(checked_pointer(context, builder, arguments[0], index, _WORD(1), writes), [index])


@lower_builtin(operator.getitem, CheckedArray, types.Integer)  # type: ignore[untyped-decorator]
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_item_pointer(context, builder, signature, arguments, writes=False))


@lower_builtin(operator.setitem, CheckedArray, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _item_pointer(context, builder, signature, arguments, writes=True))
