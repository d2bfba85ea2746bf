"""Short decimals such as -12.3456, parsed eight bytes at a time in whole arrays.

A year of frames is a hundred million of them, and general parsers take four times as long. The digits are
joined by the multiplications of Lemire, "Number parsing at a gigabyte per second" (2021). They make a whole
number under 10^8, so one division gives exactly what float() does.
"""

import numpy as np
from numpy.typing import NDArray

from streamproc.domain.arrays import Floats, Indices, Mask

MAX_DECIMALS = 6
PADDING = 8  # bytes that must come before the first cell and after the last

_EACH_BYTE = 0x0101010101010101
_ALL = np.uint64(2**64 - 1)


def parse_fixed_point(
    data: bytes, starts: Indices, ends: Indices, mark: str, decimals: int
) -> tuple[Floats, Mask]:
    """Values of the cells `data[start:end]`, and which cells had this many decimals and fitted."""
    negative = np.frombuffer(data, np.uint8).take(starts) == ord("-")
    unused = starts - ends  # of the eight bytes that end where the cell does
    unused += negative
    unused += 8
    fits = unused.view(np.uint64) <= 7 - decimals
    unused <<= 3

    point = 8 * (7 - decimals)  # the mark's lowest bit
    zeros, limits = ord("0") * _EACH_BYTE, (127 - 9) * _EACH_BYTE
    if decimals:
        zeros ^= (ord("0") ^ ord(mark)) << point
        limits |= 127 << point
    digits = last_bytes(data, ends)
    digits ^= np.uint64(zeros)
    spare = np.left_shift(_ALL, unused.view(np.uint64), out=unused.view(np.uint64))
    digits &= spare
    # A byte that is more than its limit carries into its top bit.
    np.add(digits, np.uint64(limits), out=spare)
    spare |= digits
    spare &= np.uint64(128 * _EACH_BYTE)
    fits &= spare == 0

    if decimals:  # move the whole part up over the mark
        np.bitwise_and(digits, np.uint64((1 << point) - 1), out=spare)
        spare *= np.uint64(255)
        digits += spare
    for width, keep in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0)):
        digits *= np.uint64((10**width << 8 * width) + 1)
        digits >>= np.uint64(8 * width)
        if keep:
            digits &= np.uint64(keep)
    values = digits.view(np.int64) / 10.0**decimals
    if negative.any():
        np.negative(values, out=values, where=negative)
    return values, fits


def last_bytes(data: bytes, ends: Indices) -> NDArray[np.uint64]:
    """The eight bytes before each end, the last of them highest."""
    # From the two aligned words that hold them, which is quicker than one unaligned read.
    words = np.frombuffer(data, "<u8", len(data) // 8)
    index, shift = ends >> 3, (ends << 3).view(np.uint64)
    shift &= np.uint64(63)
    high = words.take(index)
    index -= 1
    low: NDArray[np.uint64] = words.take(index)
    low >>= shift
    high <<= np.subtract(np.uint64(64), shift, out=shift)
    low |= high
    return low
