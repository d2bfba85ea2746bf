"""The compiled scoring kernel. numba's cache watches one file only, so all of the kernel is here.

Models arrive packed in two flat arrays, which keeps a call cheap. `calibration.packing` writes them in the
order in which `score_frames` reads them. Each frame is computed alone by the same instructions, so its
result cannot depend on the batch around it.
"""

from functools import cache
from typing import Any

import numba
import numpy as np

from streamproc.chemometrics.compiling import compile_kernel, inlined, reads

ROW_GROUP = 4  # rows are projected this many at a time, and padded to a multiple
MODEL_FIELDS, MEMBER_FIELDS, LIMIT_FIELDS = 12, 4, 15
GAUSSIAN = 0  # a kernel's degree; any other is a polynomial's
# What the kernel finds in a frame; the caller's table turns each into reasons.
FAMILIAR, UNFAMILIAR, INCOMPLETE, WRONG_SIZE, NOT_COVERED, FINDINGS = range(6)

# A spectrum is scaled throughout if, of the channels where the calibration's mean is over a share of its peak,
# most differ from that mean by a factor.
_ABSORBING, _THROUGHOUT, _SCALED = 0.05, 0.75, 10.0
_SAME_SHAPE = 0.9  # the cosine between a frame's dissolved part and the calibration's

_unsigned = np.uint64  # an index that cannot be negative lets a loop vectorise


@inlined
def decay(distance: float) -> float:
    """exp(-distance) to 1e-13, in arithmetic that vectorises where a call to `exp` does not."""
    x = min(distance, 40.0) * (-1 / 64)
    y = 1 / 479001600 + x * (1 / 6227020800)
    y = 1 / 362880 + x * (1 / 3628800 + x * (1 / 39916800 + x * y))
    y = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * y))
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * y)))))
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@inlined
def _centred_band(
    absorbance: Any, frame: int, first: int, taps: Any, shares: Any, mean: Any, band: Any
) -> Any:
    """Fill `band`, and give its sum of squares before and after centring."""
    total = spread = 0.0
    if len(shares):
        for j in range(len(mean)):
            left, right = absorbance[frame, taps[2 * j]], absorbance[frame, taps[2 * j + 1]]
            value = (1 - shares[j]) * left + shares[j] * right
            band[j] = value - mean[j]
            total += value * value
            spread += band[j] * band[j]
    else:
        for j in range(len(mean)):
            value = np.float64(absorbance[frame, _unsigned(first + j)])
            centred = value - mean[j]
            band[j] = centred
            total += value * value
            spread += centred * centred
    return total, spread


@inlined
def _project(rows: Any, shifts: Any, band: Any, features: Any) -> None:
    channels = len(band)
    for row in range(0, len(shifts), ROW_GROUP):
        a = b = c = d = 0.0
        start = row * channels
        for j in range(channels):
            a += rows[_unsigned(start + j)] * band[j]
            b += rows[_unsigned(start + channels + j)] * band[j]
            c += rows[_unsigned(start + 2 * channels + j)] * band[j]
            d += rows[_unsigned(start + 3 * channels + j)] * band[j]
        features[row] = a + shifts[row]
        features[row + 1] = b + shifts[row + 1]
        features[row + 2] = c + shifts[row + 2]
        features[row + 3] = d + shifts[row + 3]


@inlined
def _wrong_size(total: float, band: Any, mean: Any, scatter: Any, usual_scatter: Any, limits: Any) -> Any:
    """See `calibration.validity.Size`. Sizes are sums of squares here."""
    dissolved = total
    for amount in scatter:
        dissolved -= amount**2
    dissolved = abs(dissolved)
    small = dissolved < limits[4]
    large = dissolved > limits[5] and (total < limits[6] * dissolved or dissolved > limits[7])
    if not (small or large):
        return False
    noise = 0.0
    for j in range(len(band) // 2, len(band) - 2):
        noise += abs(band[j] + mean[j] - 2 * (band[j + 1] + mean[j + 1]) + band[j + 2] + mean[j + 2])
    if noise > limits[8] if small else noise < limits[9]:
        return False
    highest = usual = overlap = 0.0
    for j in range(len(band)):
        highest = max(highest, abs(mean[j]))
        usual += mean[j] ** 2
        overlap += mean[j] * (band[j] + mean[j])
    for k in range(len(scatter)):
        usual -= usual_scatter[k] ** 2
        overlap -= usual_scatter[k] * scatter[k]
    if overlap >= _SAME_SHAPE * np.sqrt(abs(usual) * dissolved):
        return True
    absorbing = scaled = 0
    for j in range(len(band)):
        if abs(mean[j]) > _ABSORBING * highest:
            ratio = abs(band[j] / mean[j] + 1)
            absorbing += 1
            scaled += ratio < 1 / _SCALED if small else ratio > _SCALED
    return scaled >= _THROUGHOUT * absorbing


@inlined
def _restrain(rows: Any, features: Any, row: int, growth: Any, limit: float, off: float, band: Any) -> Any:
    """See `calibration.equation.Restraint`. Sizes are squared here. Gives whether it changed `band`."""
    size, channels = 0.0, len(band)
    for k in range(len(growth)):
        off -= features[row + k] ** 2
        size += features[row + k] ** 2 * growth[k]
    allowed = limit * max(size, 1.0)
    if off <= allowed:
        return False
    kept = np.sqrt(allowed / off)
    for j in range(channels):
        band[j] *= kept
    for k in range(len(growth)):
        for j in range(channels):
            band[j] += (1 - kept) * features[row + k] * rows[_unsigned((row + k) * channels + j)]
    return True


@inlined
def _kernel_sum(
    features: Any, row: int, size: int, count: int, degree: int, parts: Any, at: int, work: Any
) -> Any:
    """`parts[at:]` holds the centres, a feature at a time, and then their weights."""
    for i in range(count):
        work[i] = 0.0
    total = 0.0
    weights = at + size * count
    if degree == GAUSSIAN:
        for k in range(size):
            feature = features[row + k]
            for i in range(count):
                work[i] += (feature - parts[_unsigned(at + k * count + i)]) ** 2
        for i in range(count):
            total += parts[_unsigned(weights + i)] * decay(work[i])
    else:
        for k in range(size):
            feature = features[row + k]
            for i in range(count):
                work[i] += feature * parts[_unsigned(at + k * count + i)]
        for i in range(count):
            total += parts[_unsigned(weights + i)] * (1 + work[i]) ** degree
    return total


@inlined
def _offset(time: float, knots: int, parts: Any, at: int) -> Any:
    """`parts[at:]` holds the fade (0 for none), the knots' times, and then their values."""
    fade, left, right = parts[at], at + 1, at + knots
    if time >= parts[right] or time <= parts[left]:
        end = right if time >= parts[right] else left
        return parts[end + knots] * (np.exp(-abs(time - parts[end]) / fade) if fade else 1.0)
    while right - left > 1:
        middle = (left + right) // 2
        if parts[middle] <= time:
            left = middle
        else:
            right = middle
    since, until = time - parts[left], parts[right] - time
    if not fade:
        return (until * parts[left + knots] + since * parts[right + knots]) / (since + until)
    a, b = since / fade, until / fade
    from_left = np.exp(-a) * np.expm1(-2 * b) * parts[left + knots]
    from_right = np.exp(-b) * np.expm1(-2 * a) * parts[right + knots]
    return (from_left + from_right) / np.expm1(-2 * (a + b))


@inlined
def _median(votes: Any) -> Any:
    """By ranking, which has no branch to mispredict and beats sorting for a few dozen votes."""
    count = len(votes)
    lower, upper = -np.inf, -np.inf
    for i in range(count):
        below = 0
        for j in range(count):
            below += votes[j] < votes[i]
        lower = max(lower, votes[i] if below <= (count - 1) // 2 else -np.inf)
        upper = max(upper, votes[i] if below <= count // 2 else -np.inf)
    return (lower + upper) / 2


@inlined
def _evaluate(
    features: Any, row: int, members: Any, parts: Any, times: Any, frame: int, votes: Any, work: Any
) -> Any:
    """Fill `votes`, and give their weighted sum."""
    at, mean = 0, 0.0
    for member in range(len(votes)):
        field = member * MEMBER_FIELDS
        size, count, degree = members[field], members[field + 1], members[field + 2]
        knots = members[field + 3]
        weight, vote = parts[at], features[row]
        at, row = at + 1, row + 1
        if count:
            vote += _kernel_sum(features, row, size, count, degree, parts, at, work)
            at, row = at + (size + 1) * count, row + size
        if knots:
            if len(times):
                vote += _offset(np.float64(times[frame]), knots, parts, at)
            at += 1 + 2 * knots
        votes[member] = vote
        mean += weight * vote
    return mean


def score_frames(
    absorbance: Any, times: Any, layout: Any, numbers: Any, scratch: Any, out: Any, reasons: Any
) -> None:
    """Fill `out` (value, half-width, T² and Q, by model and frame) and `reasons`. `times` may be empty."""
    i, n = 0, 0  # cursors in `layout` and `numbers`
    for model in range(len(reasons)):
        covered, channels, first, resampled, height = layout[i : i + 5]
        components, scatter, row, restrained, voters, by_median, extent = layout[i + 5 : i + MODEL_FIELDS]
        i += MODEL_FIELDS
        reason_of, i = layout[i : i + FINDINGS], i + FINDINGS
        members, i = layout[i : i + voters * MEMBER_FIELDS], i + voters * MEMBER_FIELDS
        taps, i = layout[i : i + 2 * resampled], i + 2 * resampled
        rows, n = numbers[n : n + height * channels], n + height * channels
        shifts, n = numbers[n : n + height], n + height
        mean, n = numbers[n : n + channels], n + channels
        shares, n = numbers[n : n + resampled], n + resampled
        t2_weights, n = numbers[n : n + components], n + components
        growth, n = numbers[n : n + restrained], n + restrained
        limits, n = numbers[n : n + LIMIT_FIELDS], n + LIMIT_FIELDS
        parts, n = numbers[n : n + extent], n + extent
        band, features = scratch[:channels], scratch[channels : channels + height]
        votes, work = (
            scratch[channels + height : channels + height + voters],
            scratch[channels + height + voters :],
        )

        for frame in range(len(absorbance)):
            finding = NOT_COVERED
            value = half_width = t2 = q = np.nan
            if covered:
                total, spread = _centred_band(absorbance, frame, first, taps, shares, mean, band)
                finding = INCOMPLETE
                if np.isfinite(total):
                    _project(rows, shifts, band, features)
                    wrong = _wrong_size(total, band, mean, features[:scatter], shifts, limits)
                    finding = WRONG_SIZE if wrong else FAMILIAR
                if finding == FAMILIAR:
                    t2, off = 0.0, spread
                    for k in range(components):
                        t2 += features[scatter + k] ** 2 * t2_weights[k]
                        off -= features[scatter + k] ** 2
                    q = max(off, 0.0) * limits[0]
                    half_width = limits[1] * np.sqrt(1 + limits[2] * t2 + limits[3] * q)
                    if _restrain(rows, features, row, growth, limits[14], spread, band):
                        _project(rows, shifts, band, features)
                    value = _evaluate(features, row + restrained, members, parts, times, frame, votes, work)
                    if by_median:
                        value = _median(votes)
                    value = limits[12] * value + limits[13]
                    if not np.isfinite(value):
                        finding = WRONG_SIZE
                        value = half_width = t2 = q = np.nan
                    elif t2 > 1 or q > 1 or not limits[10] <= value <= limits[11]:
                        finding = UNFAMILIAR
            out[0, model, frame], out[1, model, frame] = value, half_width
            out[2, model, frame], out[3, model, frame] = t2, q
            reasons[model, frame] = reason_of[finding]


@cache
def compiled() -> Any:
    inputs = (reads(numba.float32, 2), reads(numba.int64, 1), reads(numba.int64, 1), reads(numba.float64, 1))
    outputs = (numba.float64[::1], numba.float64[:, :, ::1], numba.uint32[:, ::1])
    return compile_kernel(score_frames, inputs + outputs, allocates=False)
