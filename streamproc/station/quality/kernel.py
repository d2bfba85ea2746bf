"""The per-frame checks, compiled. All they run on is here, since numba's cache watches only this file."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from streamproc.chemometrics.compiling import compile_kernel, inlined, reads

# The bits of domain.flags.Reason, which never change their meaning.
SATURATED, DRY, STUCK, FOULED, MAINTENANCE, SPIKE = 1 << 4, 1 << 5, 1 << 6, 1 << 7, 1 << 8, 1 << 9

# Rows of the table of channels. The last is spread over the others, and tells one spectrum from another.
AT_220, AT_237, AT_254, AT_350, VISIBLE, SPREAD = range(6)

# Slots of the state. Times fit a float64 exactly.
PREVIOUS_TIME, PAUSE_AT, FINGERPRINT, REPEATS, USUAL_220, USUAL_EDGE = range(6)
LAST_TIME, LAST_UV, LAST_VISIBLE, JITTER, SPIKES = range(6, 11)  # of the last frame that showed the water
UV_MIN, UV_MIN_TIME, VISIBLE_MIN, VISIBLE_MIN_TIME = range(11, 15)
FOULED_FROM, FOULED_LEVEL, IS_FOULED = range(15, 18)

_HOUR = 3_600_000_000
_NEIGHBOURS = 3 * _HOUR  # frames further apart say nothing about each other
_FORGET = 30 * 24 * _HOUR
_STUCK_REPEATS = 2  # loggers do write a measurement twice
_STUCK_CHANNELS = 8  # fewer rounded numbers may repeat by chance
_LONGEST_SPIKE = 2  # frames; what stays longer is the water
_SMALLEST_SPIKE = 3.0  # Abs/m
_SMALLEST_EDGE = 4.0  # Abs/m; water with a weaker one is too like a film to be told from air
LOWEST_CEILING = 50.0  # Abs/m: 2 AU over 40 mm

State = NDArray[np.float64]
Channels = NDArray[np.uint32]  # a row for each band: how many channels it has, and then which


def new_state() -> State:
    state = np.zeros(IS_FOULED + 1)
    state[[PREVIOUS_TIME, PAUSE_AT, LAST_TIME]] = -math.inf
    state[[UV_MIN, VISIBLE_MIN, FOULED_FROM]] = math.inf
    state[FINGERPRINT] = math.nan
    return state


@cache
def compiled_scan() -> Any:
    inputs = (reads(numba.float32, 2), reads(numba.int64, 1), reads(numba.uint32, 2), reads(numba.int64, 2))
    signature = (*inputs, numba.float64[::1], numba.uint32[::1], numba.int64)
    return compile_kernel(scan_frames, signature)


@cache
def compiled_bench_scan() -> Any:
    inputs = (reads(numba.float32, 2), reads(numba.uint32, 2), numba.float64)
    return compile_kernel(scan_bench, (*inputs, numba.uint32[::1]))


def scan_frames(
    absorbance: NDArray[np.float32],
    times: NDArray[np.int64],
    channels: Channels,
    visits: NDArray[np.int64],
    state: State,
    reasons: NDArray[np.uint32],
    start: int,
) -> int:
    """Add to `reasons` from row `start` on. Returns the first row that is due at PAUSE_AT, or the end."""
    for row in range(start, len(times)):
        time = times[row]
        if time >= state[PAUSE_AT]:
            return row
        far, middle = _level(absorbance, row, channels, AT_220), _level(absorbance, row, channels, AT_237)
        uv, near = _level(absorbance, row, channels, AT_254), _level(absorbance, row, channels, AT_350)
        visible = _level(absorbance, row, channels, VISIBLE)
        found = np.int64(reasons[row])
        if _is_dry(far, uv, near, state):
            found |= DRY
        elif _is_saturated(far, middle, uv, LOWEST_CEILING):
            found |= SATURATED
        for visit in range(len(visits)):
            if visits[visit, 0] <= time < visits[visit, 1]:
                found |= MAINTENANCE
        fouled = time >= state[FOULED_FROM] and visible >= state[FOULED_LEVEL]
        if time > state[PREVIOUS_TIME]:  # a late frame changes no state
            if _is_stuck(absorbance, row, channels, state):
                found |= STUCK
            if found & DRY:  # so that a probe moved to purer water is not called dry for ever
                state[USUAL_EDGE] *= math.exp((state[PREVIOUS_TIME] - time) / _FORGET)
            if not found and _is_spike(time, uv, visible, state):
                found |= SPIKE
            if not found:
                _follow_water(time, far, uv, visible, state)
                state[IS_FOULED] = fouled
            state[PREVIOUS_TIME] = time
        reasons[row] = found | FOULED if fouled else found
    return len(times)


def scan_bench(
    absorbance: NDArray[np.float32], channels: Channels, ceiling: float, reasons: NDArray[np.uint32]
) -> None:
    """The one check that needs neither times nor a path length."""
    for row in range(len(absorbance)):
        far, middle = _level(absorbance, row, channels, AT_220), _level(absorbance, row, channels, AT_237)
        if _is_saturated(far, middle, _level(absorbance, row, channels, AT_254), ceiling):
            reasons[row] |= SATURATED


@inlined
def _level(absorbance: NDArray[np.float32], row: int, channels: Channels, band: int) -> float:
    """The mean of a band. NaN where it has no values, which makes every test of it false."""
    total, count = 0.0, np.int64(channels[band, 0])
    for place in range(channels[band, 0]):
        total += absorbance[row, channels[band, place + 1]]
    if math.isnan(total):  # rare, so only now is it worth looking at each value
        total = 0.0
        for place in range(channels[band, 0]):
            value = absorbance[row, channels[band, place + 1]]
            if math.isnan(value):
                count -= 1
            else:
                total += value
    return total / count if count else math.nan


@inlined
def _is_saturated(far: float, middle: float, uv: float, ceiling: float) -> bool:
    """From 220 to 254 nm, water's absorbance falls ever more gently. A ceiling is flat, or a dome."""
    if uv == math.inf:
        return True
    if not (far >= ceiling and middle >= ceiling and uv >= ceiling):
        return False
    spread = max(far, middle, uv) / min(far, middle, uv)
    return spread < 1.03 or (spread < 1.15 and abs(far - middle) < middle - uv)


@inlined
def _is_dry(far: float, uv: float, near: float, state: State) -> bool:
    """Air is grey. Behind a dirty window it is not, but water's steep edge below 254 nm is gone."""
    edge, slope = far - uv, uv - near
    if abs(edge) + abs(slope) < 0.05 * uv and uv < LOWEST_CEILING:
        return True
    usual = state[USUAL_EDGE]
    gone = edge < 0.2 * usual and edge < 0.5 * slope + 1 and far < state[USUAL_220] - 0.5 * usual
    return bool(gone and usual >= _SMALLEST_EDGE)


@inlined
def _is_stuck(absorbance: NDArray[np.float32], row: int, channels: Channels, state: State) -> bool:
    fingerprint, count = 0.0, 0
    for place in range(channels[SPREAD, 0]):
        channel = channels[SPREAD, place + 1]
        if math.isfinite(absorbance[row, channel]):
            count += 1
            fingerprint += absorbance[row, channel] * (count + math.pi)
    repeated = fingerprint == state[FINGERPRINT] and count >= _STUCK_CHANNELS
    state[REPEATS] = state[REPEATS] + 1 if repeated else 0
    state[FINGERPRINT] = fingerprint
    return bool(state[REPEATS] >= _STUCK_REPEATS)


@inlined
def _is_spike(time: int, uv: float, visible: float, state: State) -> bool:
    """A bubble or a leaf shades all wavelengths alike. Storms and spills add far more in the UV."""
    jump = visible - state[LAST_VISIBLE]
    spike = (
        time - state[LAST_TIME] <= _NEIGHBOURS
        and jump > max(_SMALLEST_SPIKE, 6 * state[JITTER])
        and uv - state[LAST_UV] < 1.25 * jump
        and state[SPIKES] < _LONGEST_SPIKE
    )
    state[SPIKES] = state[SPIKES] + 1 if spike else 0
    return bool(spike)


@inlined
def _towards(usual: float, seen: float) -> float:
    """A running mean that one wild frame cannot throw, or all later water would look dry beside it."""
    reach = abs(usual) + 2 * _SMALLEST_EDGE
    return usual + 0.1 * min(max(seen - usual, -reach), reach)


@inlined
def _follow_water(time: int, far: float, uv: float, visible: float, state: State) -> None:
    if math.isfinite(far - uv):
        state[USUAL_220] = _towards(state[USUAL_220], far)
        state[USUAL_EDGE] = _towards(state[USUAL_EDGE], far - uv)
    low_uv, low_visible = uv, visible
    if time - state[LAST_TIME] <= _NEIGHBOURS:
        # A minimum takes two low frames running, so that one glitch cannot set it.
        low_uv, low_visible = np.maximum(uv, state[LAST_UV]), np.maximum(visible, state[LAST_VISIBLE])
        change = abs(visible - state[LAST_VISIBLE])
        if math.isfinite(change):
            state[JITTER] += 0.1 * (min(change, 3 * state[JITTER] + _SMALLEST_SPIKE) - state[JITTER])
    if math.isfinite(low_uv) and low_uv < state[UV_MIN]:
        state[UV_MIN], state[UV_MIN_TIME] = low_uv, time
    if math.isfinite(low_visible) and low_visible < state[VISIBLE_MIN]:
        state[VISIBLE_MIN], state[VISIBLE_MIN_TIME] = low_visible, time
    state[LAST_TIME], state[LAST_UV], state[LAST_VISIBLE] = time, uv, visible
