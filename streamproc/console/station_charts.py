"""A station's charts. Their colours suit a light and a dark page alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamproc.console.wording import EVENTS, decision_name, lab_value, signed
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Flag, explain
from streamproc.domain.numbers import format_number
from streamproc.domain.records import Decision, DecisionKind, LabRecord, LabState
from streamproc.domain.spectra import Spectra
from streamproc.domain.times import HOUR
from streamproc.reports.charts import GREY, Chart, tint
from streamproc.reports.thinning import thin
from streamproc.service.store.outlines import Course, Dots
from streamproc.station.settings import Limit

Figure = dict[str, Any]
Period = tuple[int, int]

_BLUE, _ORANGE, _GREEN, _PURPLE, _RED, _YELLOW = (
    "#2488d2",
    "#ee8a12",
    "#12a37c",
    "#a66bd4",
    "#e0503a",
    "#d4ae1f",
)
_MARGIN = {"l": 8, "r": 10, "t": 10, "b": 8}
_BUCKETS = 700  # two readings in each: about a point for each pixel
_FLAG_TICKS = 300
_MOST_RULES = 40  # more dotted lines than this would hide the trend
_MODEL_CHANGES = (
    DecisionKind.INSTALLED,
    DecisionKind.CALIBRATED,
    DecisionKind.RETUNED,
    DecisionKind.ROLLED_BACK,
)
# A second y axis, from 0 to 1, carries the marks along the chart's top and bottom.
_EDGE = {"yaxis": "y2", "cliponaxis": False, "hoverinfo": "x+text"}


def _over_time(unit: str, period: Period) -> Chart:
    chart = Chart("", unit, time=True).span(*period)
    chart.layout["margin"] = _MARGIN
    return chart


def trend(
    course: Course,
    labs: Sequence[LabRecord],
    limits: Sequence[Limit],
    marks: Sequence[Event | Decision],
    unit: str,
    period: Period,
) -> Figure | None:
    dots, labs = course.dots, [lab for lab in labs if lab.state is not LabState.WITHDRAWN]
    if not len(dots) and not labs:
        return None
    chart = _over_time(unit, period)
    chart.layout["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    failed = dots["flag"] == Flag.FAIL
    if course.outlined:  # there, a failed reading breaks the line only if its hour has no other
        hours = dots["time"] // HOUR
        kept = ~failed
        kept[failed] = ~np.isin(hours[failed], hours[kept])
        dots, failed = dots[kept], failed[kept]
    value = np.where(failed, np.nan, dots["value"])
    line = thin(dots["time"], value, dots["lower"], dots["upper"], _BUCKETS)
    chart.trend(line, "Reading", _BLUE, band="90% interval")
    _add_labs(chart, labs, [lab.result.value for lab in labs])
    _add_flags(chart, course.dots, period)
    _add_marks(chart, marks)
    _scale(chart, np.append(line.value, [lab.result.value for lab in labs]), line.lower, line.upper, limits)
    return chart.figure()


def _scale(chart: Chart, values: Any, lower: Any, upper: Any, limits: Sequence[Limit]) -> None:
    """Show every value and the next limit up, but let no far limit or wild interval flatten the line."""
    values = values[np.isfinite(values)]
    if not values.size:
        return
    low, high = float(values.min()), float(values.max())
    reach = max(high - low, 0.2 * abs(high)) or 1.0
    bottom = max(np.min(lower, initial=low, where=np.isfinite(lower)), low - 0.3 * reach)
    top = min(np.max(upper, initial=high, where=np.isfinite(upper)), high + 0.3 * reach)
    above = min((limit.above for limit in limits if limit.above > high), default=high)
    top = max(top, above) if above < high + 2 * reach else top
    margin = 0.09 * ((top - bottom) or reach)
    chart.y_axis["range"] = [float(bottom - margin), float(top + margin)]
    for limit in limits:
        if bottom - margin < limit.above < top + margin / 2:
            chart.level(limit.above, f"{limit.name or 'limit'}: {limit.above:g}", _RED)


def _add_labs(chart: Chart, labs: Sequence[LabRecord], heights: Sequence[float]) -> None:
    for name, colour, symbol, states in (
        ("Lab result", _ORANGE, "circle", (LabState.PAIRED, LabState.UNPAIRED)),
        ("Queried result", _RED, "x", (LabState.QUERIED,)),
    ):
        own = [(lab, height) for lab, height in zip(labs, heights, strict=True) if lab.state in states]
        times, notes = [lab.time for lab, _ in own], [_lab_note(lab) for lab, _ in own]
        size = 8 if len(labs) < 120 else 5
        chart.points(
            times,
            [y for _, y in own],
            name,
            colour,
            notes=notes,
            symbol=symbol,
            size=size,
            hoverinfo="x+text",
        )


def _lab_note(lab: LabRecord) -> str:
    note = f"Lab {lab_value(lab.result)} {lab.result.unit}"
    if lab.residual is not None:
        note += f", reading {format_number(lab.reading)}, residual {signed(lab.residual)}"
    return note


def _add_flags(chart: Chart, dots: Dots, period: Period) -> None:
    for flag, name, colour in ((Flag.SUSPECT, "Suspect", _YELLOW), (Flag.FAIL, "Failed", _RED)):
        flagged = dots[dots["flag"] == flag]
        places = (flagged["time"] - period[0]) // ((period[1] - period[0]) // _FLAG_TICKS + 1)
        flagged = flagged[np.unique(places, return_index=True)[1]]
        notes = [f"{name}: {explain(reasons)[1]}" for reasons in flagged["reasons"].tolist()]
        heights = np.full(len(flagged), 0.012)
        chart.points(flagged["time"], heights, name, colour, notes=notes, symbol="square", size=5.5, **_EDGE)


def _add_marks(chart: Chart, marks: Sequence[Event | Decision]) -> None:
    events = [(mark, f"{EVENTS[mark.kind]}. {mark.text[:300]}") for mark in marks if isinstance(mark, Event)]
    decisions = [
        (mark, f"{decision_name(mark.kind)}: {mark.evidence}") for mark in marks if isinstance(mark, Decision)
    ]
    groups: list[tuple[str, str, str, Sequence[tuple[Event | Decision, str]]]] = [
        ("Cleaning", _GREEN, "triangle-down", [one for one in events if one[0].kind is EventKind.CLEANING]),
        ("Visit", GREY, "triangle-down", [one for one in events if one[0].kind is not EventKind.CLEANING]),
        ("Drift found", _RED, "triangle-up", [one for one in decisions if one[0].kind is DecisionKind.DRIFT]),
        ("New model", _PURPLE, "diamond", [one for one in decisions if one[0].kind in _MODEL_CHANGES]),
    ]
    for name, colour, symbol, own in groups:
        times, notes = [mark.time for mark, _ in own], [note for _, note in own]
        chart.points(
            times, np.full(len(own), 0.98), name, colour, notes=notes, symbol=symbol, size=11, **_EDGE
        )
        for time in times if len(times) <= _MOST_RULES else ():
            chart.mark(time, tint(colour, 0.7))


def residuals(labs: Sequence[LabRecord], unit: str, period: Period) -> Figure | None:
    """Each residual, in front of the interval that its reading had."""
    labs = [lab for lab in labs if lab.residual is not None]
    if not labs:
        return None
    chart = _over_time(unit, period).level(0)
    widths = [((lab.upper or 0.0) - (lab.lower or 0.0)) / 2 for lab in labs]
    bars = np.column_stack([np.negative(widths), widths, np.full(len(labs), np.nan)]).ravel()
    times = np.repeat([lab.time for lab in labs], 3)
    chart.line(times, bars, "", tint(_BLUE, 0.3), 5 if len(labs) < 60 else 2, hoverinfo="skip")
    _add_labs(chart, labs, [lab.residual or 0.0 for lab in labs])
    chart.layout["showlegend"] = False
    return chart.figure()


def spectrum(spectra: Spectra) -> Figure:
    chart = Chart("Wavelength (nm)", "Abs/m")
    chart.layout["margin"] = _MARGIN
    fill = {"fill": "tozeroy", "fillcolor": tint(_BLUE, 0.12), "hoverinfo": "x+y"}
    return chart.line(spectra.grid.wavelengths, spectra.absorbance[0], "", _BLUE, **fill).figure()
