"""The compiled scoring kernel. numba's cache watches one file only, so all of the kernel is here.

Models arrive as a `HEADER` each and two flat arrays, which keeps a call cheap. `calibration.packing` writes
those in the order in which `score_frames` reads them. Each frame is computed alone by the same instructions,
so its result cannot depend on the batch around it.
"""

from functools import cache
from typing import Any

import numba
import numpy as np

from streamproc.chemometrics.compiling import compile_kernel, inlined, reads
from streamproc.domain.flags import Reason
from streamproc.domain.units import IMPOSSIBLE

_COUNTS = (
    "reasons",  # that every reading gets
    *("covered", "channels", "first", "resampled"),  # the band: a run from `first`, unless it is resampled
    *("components", "rows"),  # T²'s axes are the first rows; then comes the linear term, and the kernels'
    *("shared", "further"),  # the restraint's axes: those that are T²'s too, and its own
    *("knots", "kernels", "kernel_numbers"),
    "former_until",
    "compensated",  # this and the runs of the probe's channels are `calibration.processing`'s
    *(f"{run}_{end}" for run in ("uv", "green", "red", "visible") for end in ("start", "stop")),
)
_NUMBERS = (
    *("level", "skew", "bend", "usual_level", "usual_slope", "usual_bend"),  # scatter, and the mean's amounts
    *("green_share", "fall_share", "green_noise", "fall_noise", "channel_noise"),
    *("roughness", "smoothest", "roughest"),
    *("usual", "smallest", "largest", "turbid", "largest_turbid", "restraint"),  # squared
    *(
        "quiet",
        "noisy",
        "q_weight",
        "lowest",
        "highest",
        "scale",
        "t2_gain",
        "q_gain",
        "fade",
        "former_gain",
        "gain",
        "bias",
    ),
)
HEADER = np.dtype(
    [(name, np.int64) for name in _COUNTS] + [(name, np.float64) for name in _NUMBERS], align=True
)

_OUTSIDE, _INCOMPLETE = int(Reason.OUTSIDE_CALIBRATION), int(Reason.MISSING_CHANNELS)
_WRONG_UNIT, _NOT_COVERED = int(Reason.WRONG_UNIT), int(Reason.GRID_MISSES_BAND)
_OTHER_PROCESSING, _GAIN_STEP = int(Reason.OTHER_PROCESSING), int(Reason.GAIN_STEP)
_KERNEL_FIELDS = (
    3  # in `layout`: its features, its centres, and its degree: 0 for a Gaussian, -1 for softplus
)

# A spectrum is scaled throughout if, of the channels where the calibration's mean is over a share of its peak,
# most differ from that mean by a factor.
_ABSORBING, _THROUGHOUT, _SCALED = 0.05, 0.75, 10.0
_SAME_SHAPE = 0.9  # the cosine between a frame's dissolved part and the calibration's
_RESIZED = 1.25  # a dissolved part nearer to the calibration's mean is not tested for a wrong path length

_unsigned = np.uint64  # an index that cannot be negative lets a loop vectorise


@inlined
def _resample(spectrum: Any, taps: Any, shares: Any, resampled: Any) -> None:
    """Interpolate the spectrum onto the model's band."""
    for j in range(len(shares)):
        resampled[j] = (1 - shares[j]) * spectrum[taps[j]] + shares[j] * spectrum[taps[len(shares) + j]]


@inlined
def _centre(header: Any, spectrum: Any, mean: Any, line: Any, band: Any) -> Any:
    """Fill `band`. Gives its sum of squares before and after centring, and `unit_check.Scatter.amounts`."""
    total = spread = level = slope = square = 0.0
    for j in range(len(mean)):
        value = np.float64(spectrum[j])
        centred, sloped = value - mean[j], value * line[j]
        total += value * value
        spread += centred * centred
        level += value
        slope += sloped
        square += sloped * line[j]
        band[j] = centred
    level *= header["level"]
    return (
        total,
        spread,
        (level, slope, header["bend"] * (square - header["skew"] * slope - header["level"] * level)),
    )


@inlined
def _project(rows: Any, band: Any, features: Any) -> None:
    """Multiply `rows` by `band`. Six rows at a time share each load: usually five for T² and the linear term."""
    channels, grouped = len(band), len(features) // 6 * 6
    for row in range(0, grouped, 6):
        a = b = c = d = e = f = 0.0
        start = row * channels
        for j in range(channels):
            a += rows[_unsigned(start + j)] * band[j]
            b += rows[_unsigned(start + channels + j)] * band[j]
            c += rows[_unsigned(start + 2 * channels + j)] * band[j]
            d += rows[_unsigned(start + 3 * channels + j)] * band[j]
            e += rows[_unsigned(start + 4 * channels + j)] * band[j]
            f += rows[_unsigned(start + 5 * channels + j)] * band[j]
        for place, total in enumerate((a, b, c, d, e, f)):
            features[row + place] = total
    for row in range(grouped, len(features)):
        a = 0.0
        for j in range(channels):
            a += rows[_unsigned(row * channels + j)] * band[j]
        features[row] = a


@inlined
def _same_shape(header: Any, dissolved: float, scatter: Any, band: Any, mean: Any) -> Any:
    level, slope, bend = scatter
    overlap = -(header["usual_level"] * level + header["usual_slope"] * slope + header["usual_bend"] * bend)
    for j in range(len(band)):
        overlap += mean[j] * (band[j] + mean[j])
    return overlap >= _SAME_SHAPE * np.sqrt(abs(header["usual"]) * dissolved)


@inlined
def _wrong_size(header: Any, total: float, scatter: Any, band: Any, mean: Any) -> Any:
    """See `calibration.unit_check.SizeLimits`. Sizes are sums of squares here."""
    dissolved = _dissolved(total, scatter)
    storm = total >= header["turbid"] * dissolved and dissolved <= header["largest_turbid"]
    small, large = dissolved < header["smallest"], dissolved > header["largest"] and not storm
    if not (small or large):
        return False
    noise = 0.0
    for j in range(len(band) // 2, len(band) - 2):
        noise += abs(band[j] + mean[j] - 2 * (band[j + 1] + mean[j + 1]) + band[j + 2] + mean[j + 2])
    if (small and noise > header["quiet"]) or (large and noise < header["noisy"]):
        return False
    if _same_shape(header, dissolved, scatter, band, mean):
        return True
    highest = 0.0
    for j in range(len(band)):
        highest = max(highest, abs(mean[j]))
    absorbing = scaled = 0
    for j in range(len(band)):
        if abs(mean[j]) > _ABSORBING * highest:
            ratio = abs(band[j] / mean[j] + 1)
            absorbing += 1
            scaled += ratio < 1 / _SCALED if small else ratio > _SCALED
    return scaled >= _THROUGHOUT * absorbing


@inlined
def _middle(absorbance: Any, frame: int, start: int, stop: int) -> Any:
    return absorbance[frame, _unsigned((start + stop) // 2)]


@inlined
def _mean(absorbance: Any, frame: int, start: int, stop: int) -> Any:
    total = np.float32(0)
    for j in range(start, stop):
        total += absorbance[frame, _unsigned(j)]
    return total / (stop - start)


@inlined
def _roughness(absorbance: Any, frame: int, start: int, stop: int) -> Any:
    total = np.float32(0)
    for j in range(start, stop - 2):
        middle = absorbance[frame, _unsigned(j + 1)]
        total += abs(absorbance[frame, _unsigned(j)] - middle - middle + absorbance[frame, _unsigned(j + 2)])
    return total / (stop - start - 2)


@inlined
def _beyond_pinned(header: Any, uv: float, green: float, red: float) -> Any:
    """See `calibration.processing.ProcessingLimits`. Negative for a pinned spectrum, and NaN if that is unknown."""
    level = abs(green) - header["green_share"] * max(uv - red, 1e-30) - header["green_noise"]
    return np.maximum(level, green - red - header["fall_share"] * (uv - red) - header["fall_noise"])


@inlined
def _resized(header: Any, total: float, dissolved: float) -> Any:
    """Whether a wrong path length is worth testing for. Mud dims the light, which adds noise, so it is exempt."""
    larger = dissolved > header["usual"] * _RESIZED**2 and total < header["turbid"] * dissolved
    return header["roughness"] > 0 and (larger or dissolved < header["usual"] / _RESIZED**2)


@inlined
def _scaled_alike(header: Any, dissolved: float, roughness: float) -> Any:
    """Whether the probe's roughness has left the calibration's range, and the water's size has gone with it."""
    if header["smoothest"] <= roughness <= header["roughest"]:
        return False
    return 0.4 < np.log(dissolved / header["usual"]) / 2 / np.log(roughness / header["roughness"]) < 2.5


@inlined
def _dissolved(total: float, scatter: Any) -> Any:
    level, slope, bend = scatter
    return abs(total - level**2 - slope**2 - bend**2)


@inlined
def _distances(header: Any, features: Any, t2_weights: Any, spread: float) -> Any:
    """T² and Q, each as a ratio to its limit."""
    t2, off = 0.0, spread
    for k in range(len(t2_weights)):
        t2 += features[k] ** 2 * t2_weights[k]
        off -= features[k] ** 2
    return t2, max(off, 0.0) * header["q_weight"]


@inlined
def _unexplained(off: float, size: float, scores: Any, growth: Any) -> Any:
    """Take the part along these axes from the squared residual, and add it to the storm's size."""
    for k in range(len(growth)):
        off -= scores[k] ** 2
        size += scores[k] ** 2 * growth[k]
    return off, size


@inlined
def _restore(share: float, axes: Any, scores: Any, band: Any) -> None:
    """Add back `share` of the spectrum's part along these axes."""
    for k in range(len(scores)):
        for j in range(len(band)):
            band[j] += share * scores[k] * axes[_unsigned(k * len(band) + j)]


@inlined
def _restrain(header: Any, rows: Any, features: Any, growth: Any, spread: float, band: Any) -> Any:
    """See `calibration.equation.Restraint`. Sizes are squared here. Gives whether it changed `band`."""
    shared, further = features[: header["shared"]], features[header["rows"] :]
    off, size = _unexplained(spread, 0.0, shared, growth[: len(shared)])
    # More axes only shrink what is off them and widen its limit, so familiar water needs no more.
    if off <= header["restraint"] * max(size, 1.0):
        return False
    axes = rows[header["rows"] * len(band) :]
    _project(axes, band, further)
    off, size = _unexplained(off, size, further, growth[len(shared) :])
    allowed = header["restraint"] * max(size, 1.0)
    if off <= allowed:
        return False
    kept = np.sqrt(allowed / off)
    for j in range(len(band)):
        band[j] *= kept
    _restore(1 - kept, rows, shared, band)
    _restore(1 - kept, axes, further, band)
    return True


@inlined
def _kernel_sums(features: Any, fields: Any, numbers: Any, work: Any) -> Any:
    """Sum the kernel terms. `numbers` holds each kernel's centres, a feature at a time, then their weights."""
    total, row, at = 0.0, 0, 0
    for field in range(0, len(fields), _KERNEL_FIELDS):
        size, count, degree = fields[field], fields[field + 1], fields[field + 2]
        weights = at + size * count
        for i in range(count):
            work[i] = 0.0
        if degree:
            for k in range(size):
                feature = features[row + k]
                for i in range(count):
                    work[i] += feature * numbers[_unsigned(at + k * count + i)]
            for i in range(count):
                term = (1 + work[i]) ** degree if degree > 0 else np.logaddexp(0.0, work[i])
                total += numbers[_unsigned(weights + i)] * term
        else:
            for k in range(size):
                feature = features[row + k]
                for i in range(count):
                    work[i] += (feature - numbers[_unsigned(at + k * count + i)]) ** 2
            for i in range(count):
                total += numbers[_unsigned(weights + i)] * np.exp(-work[i])
        row, at = row + size, weights + count
    return total


@inlined
def _offset(time: float, knots: Any, values: Any, fade: float) -> Any:
    """See `calibration.equation.Offset`."""
    left, right = 0, len(knots) - 1
    if time >= knots[right] or time <= knots[left]:
        end = right if time >= knots[right] else left
        return values[end] * np.exp(-abs(time - knots[end]) / fade)
    while right - left > 1:
        middle = (left + right) // 2
        if knots[middle] <= time:
            left = middle
        else:
            right = middle
    since, until = (time - knots[left]) / fade, (knots[right] - time) / fade
    from_left = np.exp(-since) * np.expm1(-2 * until) * values[left]
    from_right = np.exp(-until) * np.expm1(-2 * since) * values[right]
    return (from_left + from_right) / np.expm1(-2 * (since + until))


@inlined
def _take(items: Any, count: int) -> Any:
    """Split off the first `count` items."""
    return items[:count], items[count:]


def score_frames(
    absorbance: Any, times: Any, headers: Any, layout: Any, numbers: Any, scratch: Any, out: Any, reasons: Any
) -> None:
    """Fill `out` (value, half-width, T² and Q, by model and frame) and `reasons`. `times` may be empty."""
    for model in range(len(headers)):
        header = headers[model]
        taps, layout = _take(layout, 2 * header["resampled"])
        kernel_fields, layout = _take(layout, _KERNEL_FIELDS * header["kernels"])
        rows, numbers = _take(numbers, (header["rows"] + header["further"]) * header["channels"])
        shifts, numbers = _take(numbers, header["rows"] - header["components"])
        mean, numbers = _take(numbers, header["channels"])
        line, numbers = _take(numbers, header["channels"])
        shares, numbers = _take(numbers, header["resampled"])
        t2_weights, numbers = _take(numbers, header["components"])
        growth, numbers = _take(numbers, header["shared"] + header["further"])
        knots, numbers = _take(numbers, header["knots"])
        offsets, numbers = _take(numbers, header["knots"])
        kernel_numbers, numbers = _take(numbers, header["kernel_numbers"])
        band, work = _take(scratch, header["channels"])
        resampled, work = _take(work, header["resampled"])
        features, work = _take(work, header["rows"] + header["further"])
        projected, terms = features[: header["rows"]], features[header["components"] : header["rows"]]

        for frame in range(len(absorbance)):
            reason, total, spread, scatter = _NOT_COVERED, 0.0, 0.0, (0.0, 0.0, 0.0)
            if header["covered"]:
                spectrum = absorbance[frame]
                if len(resampled):
                    _resample(spectrum, taps, shares, resampled)
                    total, spread, scatter = _centre(header, resampled, mean, line, band)
                else:
                    total, spread, scatter = _centre(header, spectrum[header["first"] :], mean, line, band)
                if np.isfinite(total) and _wrong_size(header, total, scatter, band, mean):
                    reason = _WRONG_UNIT
                else:
                    reason = 0 if total < IMPOSSIBLE**2 else _INCOMPLETE
            value = half_width = t2 = q = np.nan
            if not reason:
                dissolved = _dissolved(total, scatter)
                if _resized(header, total, dissolved):
                    roughness = _roughness(absorbance, frame, header["visible_start"], header["visible_stop"])
                    if _scaled_alike(header, dissolved, roughness):
                        reason = _GAIN_STEP * _same_shape(header, dissolved, scatter, band, mean)
                if header["green_share"] > 0:
                    uv = _middle(absorbance, frame, header["uv_start"], header["uv_stop"])
                    green = _middle(absorbance, frame, header["green_start"], header["green_stop"])
                    red = _middle(absorbance, frame, header["red_start"], header["red_stop"])
                    # Single channels settle most frames, at a fraction of the cost of three means.
                    beyond = _beyond_pinned(header, uv, green, red)
                    if not (-beyond if header["compensated"] else beyond) > header["channel_noise"]:
                        uv = _mean(absorbance, frame, header["uv_start"], header["uv_stop"])
                        green = _mean(absorbance, frame, header["green_start"], header["green_stop"])
                        red = _mean(absorbance, frame, header["red_start"], header["red_stop"])
                        beyond = _beyond_pinned(header, uv, green, red)
                        reason |= _OTHER_PROCESSING * (beyond >= 0 if header["compensated"] else beyond < 0)
                _project(rows, band, projected)
                t2, q = _distances(header, features, t2_weights, spread)
                half_width = header["scale"] * np.sqrt(1 + header["t2_gain"] * t2 + header["q_gain"] * q)
                if _restrain(header, rows, features, growth, spread, band):
                    _project(rows, band, projected)
                for k in range(len(terms)):
                    terms[k] += shifts[k]
                value = terms[0] + _kernel_sums(terms[1:], kernel_fields, kernel_numbers, work)
                if len(knots) and len(times):
                    value += _offset(np.float64(times[frame]), knots, offsets, header["fade"])
                if len(times) and times[frame] < header["former_until"]:
                    value *= header["former_gain"]
                value = header["gain"] * value + header["bias"]
                if not np.isfinite(value):
                    reason = _WRONG_UNIT
                    value = half_width = t2 = q = np.nan
                elif t2 > 1 or q > 1 or not header["lowest"] <= value <= header["highest"]:
                    reason |= _OUTSIDE
            out[0, model, frame], out[1, model, frame] = value, half_width
            out[2, model, frame], out[3, model, frame] = t2, q
            reasons[model, frame] = reason | header["reasons"]


@cache
def compiled() -> Any:
    frames = (reads(numba.float32, 2), reads(numba.int64, 1))
    models = (numba.from_dtype(HEADER)[::1], reads(numba.int64, 1), reads(numba.float64, 1))
    outputs = (numba.float64[::1], numba.float64[:, :, ::1], numba.uint32[:, ::1])
    return compile_kernel(score_frames, frames + models + outputs)
