"""The lag between sampler and probe: how much later the probe sees the water that a sample was taken from.

It is the water's time of travel between the two, plus any error of the sampler's clock.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamproc.calibration.samples import Samples
from streamproc.domain.arrays import Absorbance, Mask, Times
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import MINUTE

STEP = 15 * MINUTE  # between the lags that are tried, and at least between the frames that they read
MOST_SEARCHED = 64  # samples, the newest


@dataclass(frozen=True, eq=False)
class NearbyFrames:
    """Sound frames around some samples, in time order and on the samples' grid."""

    frames: Spectra
    sampled: Times  # the samples that may move: a composite stays, and so does one of an installed model
    window: int

    def at_lag(self, samples: Samples, lag: int | None) -> Samples:
        """Give the samples with the spectra of `lag` later. One that has no frame there keeps its own.

        A lag of zero differs from none where a sample was paired under another `clock_offset`.
        """
        if lag is None or samples.spectra.times is None:
            return samples
        found, spectra = self.spectra_at(samples.spectra.times, lag)
        absorbance = samples.spectra.absorbance.copy()
        # A frame that lacks a channel must not cost the fit its sample.
        whole = (np.isfinite(spectra) >= np.isfinite(absorbance[found])).all(axis=1)
        absorbance[np.flatnonzero(found)[whole]] = spectra[whole]
        return replace(samples, spectra=replace(samples.spectra, absorbance=absorbance))

    def spectra_at(self, sampled: Times, lag: int) -> tuple[Mask, Absorbance]:
        """Mark the times that have a frame within the window, and interpolate between the nearest on each side."""
        times, wanted = frame_times(self.frames), sampled + lag
        after = np.searchsorted(times, wanted)
        rows = np.array([after - 1, after]).clip(0, len(times) - 1)
        distances = np.abs(times[rows] - wanted)
        shares = (distances <= self.window) / (distances + 1.0)
        found = shares.any(axis=0) & np.isin(sampled, self.sampled)
        shares = shares[:, found] / shares[:, found].sum(axis=0)
        rows = np.where(shares > 0, rows[:, found], rows[::-1, found])  # an unused frame may hold NaN
        return found, (shares[..., None] * self.frames.absorbance[rows]).sum(axis=0, dtype=np.float32)
