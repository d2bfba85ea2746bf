"""Reading the frames with which samples pair at a lag."""

from collections.abc import Mapping

import numpy as np

from streamproc.calibration.lag import STEP, NearbyFrames
from streamproc.calibration.samples import Samples
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason
from streamproc.domain.marks import rejected
from streamproc.domain.spectra import Spectra
from streamproc.station.context import StationContext
from streamproc.station.history import Published
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.quality.visits import with_late_maintenance

_BARRED = PROBE_FAULTS | NO_VALUE | int(Reason.GAIN_STEP | Reason.SPIKE)


def allowed_lag(context: StationContext, state: AnalyteState) -> int | None:
    """Give what the model's lag adds to `clock_offset`. It lapses when the station's `max_lag` is set below that."""
    if state.lag is None or abs(lag := state.lag - context.settings.clock_offset) > context.settings.max_lag:
        return None
    return lag


def read_nearby(
    context: StationContext, samples: Samples, lags: Mapping[int, tuple[int, int]], period: tuple[int, int]
) -> NearbyFrames | None:
    """`lags` gives the least and the greatest lag by sampling time. No frame outside `period` is read."""
    history, window, grid = context.history, context.settings.pairing_window, samples.spectra.grid
    parts: list[Published] = []
    unread = period[0]
    for start, end in sorted((time + least, time + most) for time, (least, most) in lags.items()):
        start, end = max(start - window, unread), min(end + window, period[1])
        parts += [_thinned(part) for part in history.frames(start, end) if part.spectra.grid == grid]
        unread = max(unread, end + 1)
    if not (parts := with_late_maintenance(history, parts)):
        return None
    times = np.concatenate([part.times for part in parts])
    sound = np.concatenate([part.checks for part in parts]) & _BARRED == 0
    sound &= ~rejected(history.marks(), samples.analyte, times)
    frames = Spectra(grid, np.concatenate([part.spectra.absorbance for part in parts]), times).take(sound)
    return NearbyFrames(frames, np.array(sorted(lags)), window) if len(frames) else None


def _thinned(part: Published) -> Published:
    firsts = np.unique(part.times // STEP, return_index=True)[1]
    return part if len(firsts) == len(part.times) else part.take(firsts)
