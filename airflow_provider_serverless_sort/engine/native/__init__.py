"""Hot loops: written in Python, compiled once by Numba, and loaded without it.

Importing Numba and loading its own cache costs each process half a second, which is more than a small sort
takes. So each `*kernels.py` module is compiled to a plain object file, which llvmlite loads in milliseconds.
The wheel carries these objects for each of `targets.WHEEL_TARGETS`. Elsewhere, and in a checkout, they are
built on first use, which needs the extra `[compiler]`.

A `@kernel` is called like any function, returns an int, and runs without the GIL. Its arguments are ints,
`Bytes`, `Ints`, and dataclasses or named tuples of those. Inside, an array is a bare pointer: it can be
indexed, but has no length and no bounds checks. Kernels cannot allocate or raise. They may call
functions marked `@helper` or `@inlined`, and those in `primitives`.

With SERVERLESS_SORT_CHECK_BOUNDS=1 in the environment, kernels are built with bounds checks, and one that
would reach outside an array raises `OutOfBounds`. A view ends where it ends, whatever lies behind it.
"""

from .calling import OutOfBounds, helper, inlined, kernel
from .objects import adopt, export

__all__ = ["OutOfBounds", "adopt", "export", "helper", "inlined", "kernel"]
