"""Single frames, as they travel and wait, and their joining into batches."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct

from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra


class Frame(Struct, gc=False):
    time: int
    grid: Grid
    absorbance: bytes  # little-endian float32, Abs/m
    status: str
    serial: str


def gather(frames: Sequence[Frame]) -> Iterator[Spectra]:
    """Frames as batches, in their order, cut wherever the grid or the probe changes."""
    for (_, serial), group in groupby(frames, lambda frame: (frame.grid.key, frame.serial)):
        run = list(group)
        values = np.frombuffer(bytearray().join([frame.absorbance for frame in run]), "<f4")
        status = tuple([frame.status for frame in run])
        yield Spectra(
            run[0].grid,
            values.reshape(len(run), -1),
            np.array([frame.time for frame in run], dtype=np.int64),
            status=status if any(status) else None,
            serial=serial,
        )
