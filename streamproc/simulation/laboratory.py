"""Grab samples, and a laboratory that is late and imperfect."""

import numpy as np
from numpy.random import Generator

from streamproc.domain.analytes import MG_PER_L
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.labs import LabResult
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.simulation.site import Site

_DETECTION_LIMITS = {"cod": 3.0, "no3_n": 0.05, "no2_n": 0.005, "tss": 1.0, "doc": 0.3}


def analyse(site: Site, times: Times, bottled: dict[str, Floats], random: Generator) -> tuple[LabResult, ...]:
    """Each sample is taken in working hours, within minutes of a frame. `bottled` has a value for each frame."""
    campaign = round(min(site.start_day + site.campaign_days, site.days) * DAY)
    planned = np.append(
        np.arange(round(site.start_day * DAY), campaign, max(site.campaign_every, site.interval)),
        np.arange(campaign, site.days * DAY, max(site.lab_every, site.interval)),
    )
    spacing = np.diff(planned, append=site.days * DAY)
    planned = planned + np.minimum(spacing / DAY, 1) * random.uniform(8 * HOUR, 16 * HOUR, len(planned))
    frames = np.unique(np.searchsorted(times, site.first_time + planned))
    frames = frames[frames < len(times) - 1]
    minutes_later = random.integers(0, min(5, site.interval // (2 * MINUTE)) + 1, len(frames))
    sampled = (times[frames] + minutes_later * MINUTE - site.lab_lag).tolist()
    results, streams = [], random.spawn(len(_DETECTION_LIMITS))
    biases = site.lab_bias * random.lognormal(0, site.lab_method_spread, len(streams))
    for (analyte, limit), errors, bias in zip(_DETECTION_LIMITS.items(), streams, biases, strict=True):
        if analyte in site.analytes:
            values = _measured(site, bias * bottled[analyte][frames], limit, errors)
            for at, value in zip(sampled, values.tolist(), strict=True):
                reported, below = max(float(f"{value:.4g}"), limit), value < limit
                results.append(LabResult(analyte, reported, MG_PER_L, at, censored="<" if below else ""))
    return tuple(sorted(results, key=lambda result: result.time or 0))


def _measured(site: Site, true: Floats, limit: float, random: Generator) -> Floats:
    spread = site.lab_error * np.hypot(true, 2 * limit)
    # A wrong dilution, or the wrong bottle.
    blundered = random.random(len(true)) < site.lab_blunders
    blunder = np.where(blundered, random.choice([0.5, 2.0], len(true)), 1.0)
    return np.asarray((true + spread * random.standard_normal(len(true))) * blunder)
