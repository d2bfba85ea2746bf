"""Readings: what scoring a batch of spectra gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamproc.domain.arrays import Floats, Reasons, Times
from streamproc.domain.flags import explain


@dataclass(frozen=True, eq=False, slots=True)
class Readings:
    """Arrays have a row per analyte and a column per spectrum. One model scored each row.

    `lower` to `upper` is the 90% interval. A spectrum that could not be scored has NaN in all three.
    """

    analytes: tuple[str, ...]
    models: tuple[str, ...]
    value: Floats
    lower: Floats
    upper: Floats
    reasons: Reasons
    times: Times | None = None
    samples: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return int(self.value.shape[1])

    @property
    def flags(self) -> NDArray[np.uint8]:
        distinct, where = np.unique(self.reasons, return_inverse=True)
        flags = np.array([explain(int(reasons))[0] for reasons in distinct], dtype=np.uint8)
        return flags[where].reshape(self.reasons.shape)
