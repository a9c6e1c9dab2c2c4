"""Machine operations that Python has no spelling for. They exist only inside kernels.

Each is defined by a few lines of LLVM, in which `%0`, `%1`, ... are the arguments.
"""
# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ..batch import Bytes

F = TypeVar("F", bound=Callable[..., Any])


class Access(NamedTuple):
    """Memory that a primitive touches. It starts at the offset in the argument that follows the array."""

    #: The array's parameter.
    array: str
    #: A number of bytes, or the parameter that holds it.
    size: int | str
    writes: bool = False


BODIES: dict[Callable[..., Any], str] = {}
ACCESSES: dict[Callable[..., Any], tuple[Access, ...]] = {}
DECLARATIONS = """
declare i64 @llvm.bswap.i64(i64)
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.ctpop.i64(i64)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
"""
_AT = "%at = getelementptr i8, ptr %0, i64 %1\n"
_FROM = "%from = getelementptr i8, ptr %2, i64 %3\n"
_COMPARE = """%bytes = load <64 x i8>, ptr %at, align 1
%byte = trunc i64 %2 to i8
%one = insertelement <64 x i8> poison, i8 %byte, i32 0
%all = shufflevector <64 x i8> %one, <64 x i8> poison, <64 x i32> zeroinitializer
%hits = icmp {} <64 x i8> %bytes, %all
%bits = bitcast <64 x i1> %hits to i64
; Hides where the mask came from. LLVM would otherwise carry it through loops as 64 separate bits.
%mask = call i64 asm "", "=r,0"(i64 %bits) nounwind memory(none)
ret i64 %mask"""


def _primitive(body: str, *accesses: Access) -> Callable[[F], F]:
    def register(function: F) -> F:
        BODIES[function] = body
        ACCESSES[function] = accesses
        return function

    return register


@_primitive(_AT + "%word = load i64, ptr %at, align 1\nret i64 %word", Access("data", 8))
def load(data: Bytes, at: int) -> int:
    """The 8 bytes at `at`, the first of them lowest."""


@_primitive(_AT + "store i64 %2, ptr %at, align 1\nret i64 0", Access("data", 8, writes=True))
def store(data: Bytes, at: int, word: int) -> int:
    """Writes 8 bytes, the lowest first."""


@_primitive(_AT + _COMPARE.format("eq"), Access("data", 64))
def equal_mask(data: Bytes, at: int, byte: int) -> int:
    """Bit i says whether `data[at + i] == byte`, for 64 bytes."""


@_primitive(_AT + _COMPARE.format("ult"), Access("data", 64))
def below_mask(data: Bytes, at: int, byte: int) -> int:
    """Bit i says whether `data[at + i] < byte`, for 64 bytes."""


@_primitive(
    _AT + _FROM + "%v = load <32 x i8>, ptr %from, align 1\nstore <32 x i8> %v, ptr %at, align 1\nret i64 0",
    Access("target", 32, writes=True),
    Access("source", 32),
)
def copy32(target: Bytes, at: int, source: Bytes, start: int) -> int:
    """Copies 32 bytes as one vector."""


@_primitive(
    _AT + _FROM + "call void @llvm.memmove.p0.p0.i64(ptr %at, ptr %from, i64 %4, i1 0)\nret i64 0",
    Access("target", "size", writes=True),
    Access("source", "size"),
)
def copy_exact(target: Bytes, at: int, source: Bytes, start: int, size: int) -> int:
    """Copies `size` bytes and no more."""


@_primitive(_AT + "call void @llvm.prefetch.p0(ptr %at, i32 0, i32 3, i32 1)\nret i64 0")
def prefetch(data: Bytes, at: int) -> int:
    """Starts bringing a byte into the cache. Any address is safe."""


@_primitive("%r = call i64 @llvm.bswap.i64(i64 %0)\nret i64 %r")
def swap_bytes(word: int) -> int:
    """The word with its bytes in the opposite order."""


@_primitive("%r = call i64 @llvm.cttz.i64(i64 %0, i1 0)\nret i64 %r")
def trailing_zeros(word: int) -> int:
    """The index of the lowest set bit, or 64."""


@_primitive("%r = call i64 @llvm.ctlz.i64(i64 %0, i1 0)\nret i64 %r")
def leading_zeros(word: int) -> int:
    """The number of zeros above the highest set bit."""


@_primitive("%r = call i64 @llvm.ctpop.i64(i64 %0)\nret i64 %r")
def count_bits(word: int) -> int:
    """The number of set bits."""


@_primitive("%r = lshr i64 %0, %1\nret i64 %r")
def shift_right(word: int, bits: int) -> int:
    """Shifts by 0 to 63 bits, bringing in zeros."""


@_primitive("%c = trunc i64 %0 to i1\n%r = select i1 %c, i64 %1, i64 %2, !unpredictable !{}\nret i64 %r")
def choose(condition: bool, yes: int, no: int) -> int:
    """`yes if condition else no` without a branch, for conditions that follow no pattern."""
