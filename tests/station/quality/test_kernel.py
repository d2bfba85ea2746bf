import math

import numpy as np
import pytest

from streamproc.domain.flags import Reason
from streamproc.domain.times import DAY, HOUR
from streamproc.simulation.river import simulate_station
from streamproc.station.quality import kernel
from streamproc.station.quality.bands import band_channels
from tests.support.probe_checks import COARSE, FAULTY


def slow_scan(spectra):
    """The kernel's rules for frames in time order, with whole histories in place of its running state."""
    nm, found, water = spectra.grid.wavelengths, [], []
    usual_far = usual_edge = jitter = 0.0
    for row, (time, spectrum) in enumerate(zip(spectra.times, spectra.absorbance.astype(float), strict=True)):
        far, middle, uv, near, visible = (
            spectrum[abs(nm - centre) <= reach].mean()
            for centre, reach in ((220, 4), (237, 4), (254, 4), (350, 10), (650, 15))
        )
        edge, slope, spread = far - uv, uv - near, max(far, middle, uv) / min(far, middle, uv)
        grey = abs(edge) + abs(slope) < 0.05 * uv and uv < 50
        gone = edge < min(0.2 * usual_edge, 0.5 * slope + 1) and far < usual_far - usual_edge / 2
        dome = spread < 1.15 and abs(far - middle) < middle - uv
        reasons = 0
        if grey or (gone and usual_edge >= 4):
            reasons = Reason.DRY
            usual_edge *= math.exp((spectra.times[max(row - 1, 0)] - time) / (30 * DAY))
        elif min(far, middle, uv) >= 50 and (spread < 1.03 or dome):
            reasons = Reason.SATURATED
        if row >= 2 and (spectra.absorbance[row - 2 : row] == spectra.absorbance[row]).all():
            reasons |= Reason.STUCK
        if not reasons and water and time - spectra.times[water[-1][0]] <= 3 * HOUR:
            last, last_uv, last_visible = water[-1]
            jump = visible - last_visible
            if (
                jump > max(3, 6 * jitter)
                and uv - last_uv < 1.25 * jump
                and found[last:].count(Reason.SPIKE) < 2
            ):
                reasons = Reason.SPIKE
            else:
                jitter += 0.1 * (min(abs(jump), 3 * jitter + 3) - jitter)
        if not reasons:
            usual_far += 0.1 * np.clip(far - usual_far, -abs(usual_far) - 8, abs(usual_far) + 8)
            usual_edge += 0.1 * np.clip(edge - usual_edge, -abs(usual_edge) - 8, abs(usual_edge) + 8)
            water.append((row, uv, visible))
        found.append(reasons)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_agrees_with_its_slow_twin(seed):
    scan = kernel.compiled_scan()
    muddy = {"tss": 100, "storms_per_month": 8, "fouling_per_day": 0.1}
    spectra = simulate_station(days=60, seed=seed, **muddy, **FAULTY, **COARSE).spectra
    state, reasons = kernel.new_state(), np.zeros(len(spectra), np.uint32)
    state[kernel.PAUSE_AT] = math.inf
    scan(
        spectra.absorbance,
        spectra.times,
        band_channels(spectra.grid),
        np.empty((0, 2), np.int64),
        state,
        reasons,
        0,
    )
    assert reasons.tolist() == slow_scan(spectra)
    assert len(set(reasons.tolist())) >= 5


@pytest.mark.parametrize("name", ["SATURATED", "DRY", "STUCK", "FOULED", "MAINTENANCE", "SPIKE", "GAIN_STEP"])
def test_the_kernels_bits_are_the_domains(name):
    assert getattr(kernel, name) == Reason[name]
