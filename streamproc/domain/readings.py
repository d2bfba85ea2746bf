"""Readings: what scoring a batch of spectra gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamproc.domain.arrays import Floats, Indices, Mask, Reasons, Times
from streamproc.domain.flags import explain
from streamproc.domain.spectra import take_words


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

    def take(self, columns: Indices | Mask | slice) -> "Readings":
        return Readings(
            self.analytes,
            self.models,
            self.value[:, columns],
            self.lower[:, columns],
            self.upper[:, columns],
            self.reasons[:, columns],
            None if self.times is None else self.times[columns],
            take_words(self.samples, columns),
        )


def join_readings(parts: Sequence[Readings]) -> Readings:
    """Join consecutive batches of frames that the same models scored."""
    if len(parts) == 1:
        return parts[0]
    return Readings(
        parts[0].analytes,
        parts[0].models,
        np.hstack([part.value for part in parts]),
        np.hstack([part.lower for part in parts]),
        np.hstack([part.upper for part in parts]),
        np.hstack([part.reasons for part in parts]),
        np.concatenate([part.times for part in parts if part.times is not None]),
    )
