"""The training set that a recipe receives: complete spectra on a band, and their lab values."""

from dataclasses import dataclass, replace

import numpy as np

from streamproc.calibration.equation import FormerScale
from streamproc.calibration.processing import learn_processing
from streamproc.calibration.samples import Samples
from streamproc.calibration.validation import BLOCKS, split_blocks
from streamproc.domain.arrays import Floats, Indices, Mask, Times
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.units import IMPOSSIBLE

Band = tuple[float, float]

# UV-Vis probes that nominally reach 750 nm give NaN from 722.5 to 742.5 nm on, each at its own place.
_LAST_SAFE_NM = 720.0
_UV_NM = 400.0
_EDGE_MARGIN_NM = 10.0  # at most
_MARGIN_PER_NM_MOVED = 2.0  # frames will move an edge further than the few samples did
_SATURATED_BELOW_NM = 220.0  # in nitrate-rich water


@dataclass(frozen=True, eq=False)
class TrainingSet:
    grid: Grid
    absorbance: Floats  # no NaN
    values: Floats  # none censored
    times: Times | None  # in no promised order

    def __len__(self) -> int:
        return len(self.values)

    @property
    def wavelengths(self) -> Floats:
        return self.grid.wavelengths

    def take(self, rows: Indices | Mask) -> "TrainingSet":
        times = None if self.times is None else self.times[rows]
        return TrainingSet(self.grid, self.absorbance[rows], self.values[rows], times)

    def blocks(self, count: int = BLOCKS) -> Indices:
        """A label for each sample, for validation by blocks of time."""
        return split_blocks(self.absorbance, self.times, count)

    def sequence(self) -> Indices:
        """The rows in time order. Bench samples are shuffled, since they often come sorted by concentration."""
        keys = np.random.default_rng(0).permutation(len(self)) if self.times is None else self.times
        return np.argsort(keys, kind="stable")

    def with_values(self, values: Floats) -> "TrainingSet":
        return replace(self, values=values)

    def on_present_scale(self, former: FormerScale | None) -> "TrainingSet":
        return (
            self.with_values(self.values / former(self.times)) if former and self.times is not None else self
        )


def default_band(samples: Samples, deep_uv: bool) -> Band:
    """The widest band that the probe delivers reliably, without the edges where channels are often missing."""
    wavelengths = samples.spectra.grid.wavelengths
    finite = np.abs(samples.spectra.absorbance) < IMPOSSIBLE
    low, high = _safe_edge(wavelengths, finite), _safe_edge(wavelengths[::-1], finite[:, ::-1])
    if low < _UV_NM:
        high = min(high, _LAST_SAFE_NM)
    if not deep_uv and samples.spectra.times is not None and high > _UV_NM:
        low = max(low, _SATURATED_BELOW_NM)
    if not np.any((wavelengths >= low) & (wavelengths <= high)):
        low, high = wavelengths[0], wavelengths[-1]
    return float(low), float(high)


def _safe_edge(wavelengths: Floats, finite: Mask) -> float:
    """Where the channels start, plus a margin if that varies. A rare long run of NaN is a damaged spectrum."""
    runs = finite.argmax(axis=1)[finite.any(axis=1) | ~finite.any()]
    ordinary = runs[runs <= max(np.quantile(runs, 0.9, method="lower"), 0.15 * finite.shape[1])]
    outer, inner = wavelengths[[ordinary.min(), ordinary.max()]]
    return float(inner + np.clip(_MARGIN_PER_NM_MOVED * (inner - outer), -_EDGE_MARGIN_NM, _EDGE_MARGIN_NM))


def prepare(samples: Samples, band: Band) -> tuple[TrainingSet, Mask]:
    """Make a training set of the band's reliable channels, and say which samples it holds.

    Those have all the channels, and are either all raw or all compensated for turbidity.
    """
    wavelengths = samples.spectra.grid.wavelengths
    finite = np.abs(samples.spectra.absorbance) < IMPOSSIBLE
    inside = (wavelengths >= band[0]) & (wavelengths <= band[1])
    whole = finite[:, inside].sum(axis=1) > inside.sum() / 2
    # A channel that over a tenth of the samples lack is cheaper to lose than those samples.
    channels = inside & (finite[whole].sum(axis=0) >= 0.9 * whole.sum()) & finite.any(axis=0)
    if not channels.any():
        raise InputError(
            f"the spectra of {samples.analyte} ({wavelengths[0]:g} to {wavelengths[-1]:g} nm) miss "
            f"the band of {band[0]:g} to {band[1]:g} nm: use another recipe, or --set band=LOW,HIGH"
        )
    kept = np.asarray(finite[:, channels].all(axis=1)) & ~learn_processing(samples.spectra)[1]
    absorbance = np.ascontiguousarray(samples.spectra.absorbance[kept][:, channels], dtype=float)
    times = None if samples.spectra.times is None else samples.spectra.times[kept]
    return TrainingSet(Grid(wavelengths[channels]), absorbance, samples.values[kept], times), kept
