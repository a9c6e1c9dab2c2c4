"""The rectangle of pixels that a data set covers."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..engine.batch import Ints


@dataclass(frozen=True, slots=True)
class Grid:
    """The smallest rectangle around the measured pixels. Its cells are numbered row by row."""

    left: int
    top: int
    width: int
    height: int
    #: How many cells have a spectrum, even an empty one, and which: a compressed bit for each cell.
    pixels: int
    packed_mask: bytes

    @classmethod
    def around(cls, x: Ints, y: Ints) -> Self:
        mask = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), bool)
        mask[y - y.min(), x - x.min()] = True
        height, width = mask.shape
        packed = zlib.compress(np.packbits(mask).tobytes())
        return cls(int(x.min()), int(y.min()), width, height, int(mask.sum()), packed)

    @property
    def cells(self) -> int:
        return self.width * self.height

    @property
    def mask(self) -> NDArray[np.bool_]:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed_mask), np.uint8), count=self.cells)
        return bits.reshape(self.height, self.width).astype(bool)

    def cell(self, x: NDArray[np.int32], y: NDArray[np.int32]) -> NDArray[np.int32]:
        return np.asarray((y - self.top) * self.width + (x - self.left))
