"""Collecting calibration samples from a record of any length, keeping only the spectra near a lab result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streamproc.calibration.pairing import WINDOW, Unpaired, on_grid, pair_labs, sample_key
from streamproc.calibration.samples import Samples
from streamproc.domain.arrays import Mask
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.domain.times import format_time

_NAMED = 10


@dataclass(frozen=True, eq=False)
class PairedSamples:
    samples: dict[str, Samples]
    unpaired: list[Unpaired]
    spectra: int  # how many were seen
    faulty: int  # and how many of them had a probe fault

    def explain_unpaired(self) -> list[str]:
        """A line for each cause, which names its first few results."""
        names: dict[str, list[str]] = {}
        for left in self.unpaired:
            lab = left.result
            name = repr(lab.sample) if lab.time is None else format_time(lab.time)
            names.setdefault(left.why, []).append(f"{lab.analyte} {name}")
        return [
            f"{len(named):,} unpaired, {why}: {', '.join(named[:_NAMED])}{', ...' * (len(named) > _NAMED)}"
            for why, named in names.items()
        ]


def gather_samples(
    batches: Iterable[tuple[Spectra, Mask]],
    labs: Sequence[LabResult],
    window: int = WINDOW,
    clock_offset: int = 0,
) -> PairedSamples:
    """Pair lab results with batches of spectra, each with its mask of usable rows."""
    labs = _latest(labs)
    sampled = np.sort(np.array([lab.time + clock_offset for lab in labs if lab.time is not None], np.int64))
    names = {sample_key(lab.sample) for lab in labs if lab.sample}
    near: list[tuple[Spectra, Mask]] = []
    ends: list[int] = []
    seen = faulty = 0
    for spectra, usable in batches:
        seen, faulty = seen + len(spectra), faulty + int((~usable).sum())
        wanted = np.zeros(len(spectra), bool)
        if spectra.samples is not None:
            wanted[:] = [sample_key(name) in names for name in spectra.samples]
        if (times := spectra.times) is not None and len(times):
            wanted |= np.searchsorted(sampled, times - window) < np.searchsorted(sampled, times + window + 1)
            ends = [min([int(times.min()), *ends]), max([int(times.max()), *ends])]
        if wanted.any():
            near.append((spectra.take(wanted), usable[wanted]))
    if not (labs and seen):
        raise InputError(f"there are no {'spectra' if labs else 'lab results'} to calibrate on")
    if not near:
        raise InputError(_why_none(labs, ends))
    samples, unpaired = pair_labs(*_join(near), labs, window, clock_offset)
    return PairedSamples(samples, unpaired, seen, faulty)


def _latest(labs: Sequence[LabResult]) -> list[LabResult]:
    """Drop the results that a later one corrects or withdraws. Bench results with one name are replicates."""
    latest = {place if lab.time is None else lab.key: lab for place, lab in enumerate(labs)}
    return [lab for lab in latest.values() if not lab.withdrawn]


def _join(parts: list[tuple[Spectra, Mask]]) -> tuple[Spectra, Mask]:
    """Join the batches on the last one's grid, since the model will most likely serve that probe."""
    if len({spectra.unit for spectra, _ in parts}) > 1:
        raise InputError(
            "some spectra are in AU and others in Abs/m: give --path-mm, so that all can be Abs/m"
        )
    if len({spectra.times is None for spectra, _ in parts}) > 1:
        raise InputError("some spectra have times and others only names: calibrate on one kind")
    grid = parts[-1][0].grid
    joined = concatenate([on_grid(spectra, grid) for spectra, _ in parts])
    usable = np.concatenate([usable for _, usable in parts])
    order = slice(None) if joined.times is None else np.argsort(joined.times, kind="stable")
    return joined.take(order), usable[order]


def _why_none(labs: Sequence[LabResult], ends: list[int]) -> str:
    sampled = [lab.time for lab in labs if lab.time is not None]
    if sampled and ends:
        return (
            f"no lab result has a spectrum near its time: the spectra run from {format_time(ends[0])} to "
            f"{format_time(ends[1])}, the lab results from {format_time(min(sampled))} to "
            f"{format_time(max(sampled))}. Check --tz, --clock-offset and --window"
        )
    return (
        "no lab result shares a sample name with a spectrum, and they do not both have times: "
        "give both files a `time` column, or the same names in a `sample` column"
    )
