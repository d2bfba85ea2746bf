"""Lab results that disagree grossly with their spectra: holding them back, and naming the likely cause.

One wrong result can vouch for another, so no number of them moves the model. Only a change in the spectra or a
person can make the station believe them.
"""

import math
from dataclasses import replace
from statistics import median

from streamproc.calibration.model import Model
from streamproc.calibration.plausibility import implausible_ratios
from streamproc.calibration.validation import GROSS_FACTOR
from streamproc.domain.alarms import AlarmKind
from streamproc.domain.numbers import format_number
from streamproc.domain.records import DecisionKind, LabRecord, LabState
from streamproc.domain.times import format_time
from streamproc.station.context import StationContext
from streamproc.station.labs.pairing import Estimate, read_sample, sample_of
from streamproc.station.labs.residuals import Z90, occasions
from streamproc.station.lifecycle.analyte_state import AnalyteState, Phase
from streamproc.station.lifecycle.fits import contradicted_times

_GROSS_WIDTHS = 2.5  # times the reach of the model's own 90% interval, on a log scale: 4 standard deviations
_ALONE = 3.0  # a factor at which a single result is a conflict
_BEYOND_NEW_WATER = 4.0  # times the calibration's extremes; no change in the spectra explains more
_RECENT = 24  # results, which hold the last three sampling occasions with their replicates
LOOK_BACK = 2_000  # results
_AS_ION = {"no3": 4.43, "nox": 4.43, "no2": 3.28, "po4": 3.07}  # the ion's mass over that of its N or P
_BY_A_PERSON = ("confirmed", "continued")
_ALIKE = 1.25  # two factors that differ by less are taken for the same


def screen(context: StationContext, state: AnalyteState, record: LabRecord) -> LabRecord:
    """A paired result, held back if it disagrees grossly with the model in force or with physics."""
    record = replace(record, state=LabState.PAIRED, gross_ratio=None, explanation="", contradicted=False)
    value, champion = record.result.value, state.champion
    if record.gain_step and not (record.result.confirmed or _agrees_closely(record)):
        # Such spectra would teach the model the wrong scale. Results that agree show that the scale is right.
        expected = record.expected or 0.0
        return hold(context, state, record, value / expected if expected > 0 else 1.0)
    if champion and not champion.provisional and (_agrees(record) or record.time < champion.since):
        return record
    recent = [one for one in _recent(context, state, record.result.analyte) if one.time < record.time]
    earlier = [group[-1] for group in occasions(recent)[-3:]]
    if (ratio := _gross_ratio(context, state, record, earlier[-1:])) is None:
        return record
    record = replace(record, gross_ratio=ratio)
    if record.result.confirmed:
        return replace(
            record, explanation="confirmed", note="far from the reading, and confirmed by a person"
        )
    if any(_continues(one, ratio) for one in earlier[-1:]):
        return replace(record, explanation="continued")
    if _is_new_water(context, state, record, earlier):
        return replace(record, explanation="new water")
    return hold(context, state, record, ratio)


def _agrees(record: LabRecord, factor: float = GROSS_FACTOR) -> bool:
    return record.expected is not None and _near(record.result.value, record.expected, factor)


def _agrees_closely(record: LabRecord) -> bool:
    """Inside the reading's interval, and so near that no wrong scale could hide in a wide one."""
    return record.standardised is not None and abs(record.standardised) <= Z90 and _agrees(record, _ALIKE)


def vouch_for_gain(context: StationContext, analyte: str, state: AnalyteState) -> bool:
    """Whether the latest results agree with readings that were doubted for a jump in the spectra's scale."""
    groups = occasions(_recent(context, state, analyte))[-3:]
    return len(groups) == 3 and all(one.gain_step and not one.held for group in groups for one in group)


def hold(context: StationContext, state: AnalyteState, record: LabRecord, ratio: float) -> LabRecord:
    result = record.result
    size = f"1/{format_number(1 / ratio)} of" if 0 < ratio < 1 else f"{format_number(ratio)} times"
    note = (
        f"{result.censored}{result.value:g} {result.unit} is {size} what its spectrum shows, perhaps "
        f"{_likely_cause(context, state, record, ratio)}. It trains no model until it is corrected or confirmed"
    )
    return replace(record, state=LabState.QUERIED, note=note, gross_ratio=ratio, explanation="")


def note_overwritten(state: AnalyteState, record: LabRecord, earlier: LabRecord) -> LabRecord:
    """A sheet that replaces all of a station's results leaves none to contradict it, so the old value is kept."""
    old, new = earlier.result, record.result
    if old == new:
        return replace(record, overwrote=earlier.overwrote)
    believed = earlier.state is LabState.PAIRED and earlier.overwrote is None and not state.conflict
    if believed and state.has_own_model and not (new.confirmed or _near(new.value, old.value, GROSS_FACTOR)):
        return replace(record, overwrote=old.value) if new.value != old.value else record
    return record


def query_contradicted(context: StationContext, analyte: str, state: AnalyteState, model: Model) -> None:
    """Show which results the model in force leaves out as mistakes, and which it has come to believe again."""
    times, offset = contradicted_times(model), context.settings.clock_offset
    if not (times or state.has_contradicted):
        return
    state.set_has_contradicted(bool(times))
    values = [] if model.contradicted is None else model.samples.values[model.contradicted].tolist()
    left_out = set(zip(times, values, strict=False))
    for record in context.lab_records(analyte, LOOK_BACK):
        contradicted = (record.time + offset, record.result.value) in left_out
        if contradicted and record.state is LabState.PAIRED:
            estimate = read_sample(context, record, model.id)
            held = hold(
                context, state, record, record.result.value / _expected(estimate) if estimate else 1.0
            )
            context.history.add(
                record := replace(record, state=held.state, note=held.note, contradicted=True)
            )
            record_query(context, record)
        elif record.contradicted and not contradicted:
            context.history.add(replace(record, state=LabState.PAIRED, note="", contradicted=False))
    judge_conflict(context, analyte, state)


def release_mispaired(context: StationContext, analyte: str, state: AnalyteState) -> None:
    """Believe the queried results that agree with their spectra at a new lag."""
    assert state.champion is not None
    for record in context.lab_records(analyte, LOOK_BACK, state.champion.since):
        if record.state is LabState.QUERIED and not (record.contradicted or record.gain_step):
            estimate = read_sample(context, record, state.champion.model)
            if estimate and _near(record.result.value, estimate.value, GROSS_FACTOR):
                record = replace(record, residual=None, standardised=None)  # they were of the wrong frames
                note = "it agrees with its spectrum at the lag between sampler and probe"
                context.history.add(replace(record, state=LabState.PAIRED, note=note, gross_ratio=None))
                state.samples_changed()
    judge_conflict(context, analyte, state)


def record_query(context: StationContext, record: LabRecord) -> None:
    text = f"sample of {format_time(record.time)}: {record.note}"
    context.decide(DecisionKind.LAB_QUERIED, record.result.analyte, text)


def _gross_ratio(
    context: StationContext, state: AnalyteState, record: LabRecord, last: list[LabRecord]
) -> float | None:
    value, champion = record.result.value, state.champion
    if champion is None or champion.provisional:  # a borrowed model is in no position to doubt the lab
        ratio = float(implausible_ratios(sample_of(context, record))[0])
        return None if math.isnan(ratio) else ratio
    if (estimate := read_sample(context, record, champion.model)) is None:
        return None
    expected, too_high = _expected(estimate), value > estimate.value
    if record.result.censored == ("<" if too_high else ">"):
        return None
    reach = (
        1 + (estimate.upper - estimate.value) / expected if too_high else max(estimate.lower, 0) / expected
    )
    if any(one.held and _is_high(one) == too_high for one in last):  # a storm's wide interval ends no mistake
        reach = 1.0
    if too_high:
        gross = value > expected * max(GROSS_FACTOR, reach**_GROSS_WIDTHS)
    else:
        gross = (
            reach > 0
            and estimate.value > 0
            and value < expected * min(1 / GROSS_FACTOR, reach**_GROSS_WIDTHS)
        )
    return value / expected if gross else None


def _is_new_water(
    context: StationContext, state: AnalyteState, record: LabRecord, earlier: list[LabRecord]
) -> bool:
    """Whether a change in the spectra can explain the result."""
    if state.champion is None or state.champion.provisional or record.result.censored:
        return False
    if earlier and earlier[-1].held and not state.unfamiliar:  # only a lasting change ends a conflict
        return False
    # Water stays new after its first result has been folded in, and before the model has caught up with it.
    before = (one.model for one in earlier if one.explanation == "new water" and one.model)
    model = next(before, state.champion.model)
    estimate = read_sample(context, record, model)
    if estimate is None or not (estimate.unfamiliar or state.phase is Phase.NEW_PROBE):
        return estimate is None
    known = [*context.history.model(model).fitted_values, _expected(estimate)]
    return bool(min(known) / _BEYOND_NEW_WATER <= record.result.value <= max(known) * _BEYOND_NEW_WATER)


def _is_high(record: LabRecord) -> bool:
    return (record.gross_ratio or 0) > 1


def _expected(estimate: Estimate) -> float:
    """Near zero, a ratio to the value itself would mean nothing."""
    return max(estimate.value, (estimate.upper - estimate.lower) / 2, 1e-30)


def _continues(earlier: LabRecord, ratio: float) -> bool:
    """A model takes some results to follow a confirmed change, and meanwhile errs the same way and no further."""
    if earlier.explanation not in _BY_A_PERSON or earlier.gross_ratio is None:
        return False
    if _is_high(earlier):
        return 1 < ratio < earlier.gross_ratio * GROSS_FACTOR
    return earlier.gross_ratio / GROSS_FACTOR <= ratio < 1


def _likely_cause(context: StationContext, state: AnalyteState, record: LabRecord, ratio: float) -> str:
    result, factor = record.result, max(ratio, 1 / ratio) if ratio > 0 else math.inf
    if record.gain_step:
        return "because the path length was changed, as the spectra suggest"
    if result.censored:
        return f"a detection limit entered with a wrong value or a stray {result.censored}"
    if result.value <= 0:
        return "a placeholder for a missing result"
    if 200 < factor < 5000:
        return (
            "µg/L entered as mg/L"
            if ratio > 1
            else "g/L entered as mg/L, or a conversion from µg/L made twice"
        )
    ion, _, element = result.analyte.partition("_")
    # Against physics alone the ratio is rough, and too much nitrate is most often nitrate weighed as the ion.
    tolerance = _ALIKE if state.has_own_model else 2.5
    if ion in _AS_ION and (ratio > 1) == bool(element) and _near(factor, _AS_ION[ion], tolerance):
        return f"{ion.upper()} weighed as " + ("the ion" if element else "its N or P")
    if _near(factor, 10) or _near(factor, 100):
        return "a slipped decimal point or a forgotten dilution"
    for other, its_state in context.state.analytes.items():
        if other != result.analyte and its_state.champion and its_state.has_own_model:
            estimate = read_sample(context, record, its_state.champion.model)
            if estimate and estimate.value > 0 and _near(result.value, estimate.value):
                return f"the value of {other}, from a swapped column"
    if not state.has_own_model:
        return "a wrong unit in the result or in the spectra"
    return "another station's sample, a wrong sampling time or a wrong path length"


def _near(one: float, other: float, tolerance: float = _ALIKE) -> bool:
    return other / tolerance < one < other * tolerance


def _recent(context: StationContext, state: AnalyteState, analyte: str) -> list[LabRecord]:
    """Results that came before an installed model are no evidence against it."""
    records = context.lab_records(analyte, _RECENT, state.calibration_start)
    return [record for record in records if record.spectrum and record.turn >= state.first_turn]


def judge_conflict(context: StationContext, analyte: str, state: AnalyteState) -> None:
    """Doubt the readings while the latest results disagree, and raise the alarm while they are held.

    The station cannot tell whether those results are wrong or the ones that its model was made of.
    """
    recent = _recent(context, state, analyte)
    # A result that is far off, but was let in for a wide interval or new water, is no sign that all is well.
    telling = [
        one
        for one in recent
        if one.held
        or one.contradicted
        or one.explanation in _BY_A_PERSON
        or one.residual is None
        or _agrees(one)
    ]
    groups = occasions(telling)[-3:]
    text = _describe_held(analyte, groups) or _describe_overwritten(analyte, occasions(recent)[-2:])
    # New water is flagged by its spectra. Familiar water is not, while the model is still catching up.
    catching_up = any(one.explanation in _BY_A_PERSON for group in groups[-1:] for one in group)
    state.set_conflict(bool(text) or catching_up)
    if state.rebuilding:
        return
    if text:
        again = text != context.alarm_text(AlarmKind.LAB_CONFLICT, analyte)
        context.raise_alarm(AlarmKind.LAB_CONFLICT, analyte, text, again)
    else:
        context.clear_alarm(AlarmKind.LAB_CONFLICT, analyte, "the latest lab results are no longer in doubt")


def _describe_held(analyte: str, groups: list[list[LabRecord]]) -> str:
    """A model that leaves out the latest results is as doubtful as one that has them held back."""
    held = [group for group in groups if all(record.held or record.contradicted for record in group)]
    last = (
        [one.gross_ratio or 0.0 for one in groups[-1] if one.held] if held and held[-1] is groups[-1] else []
    )
    ratio = median(last or [1.0])
    if len(held) < 2 and 1 / _ALONE < ratio < _ALONE:
        return ""
    return f"{analyte} sampled at {format_time(held[-1][-1].time)}: {held[-1][-1].note}"


def _describe_overwritten(analyte: str, groups: list[list[LabRecord]]) -> str:
    if len(groups) < 2 or any(one.overwrote is None for group in groups for one in group):
        return ""
    newest = groups[-1][-1]
    return (
        f"the latest {analyte} results were replaced by very different values, such as "
        f"{format_number(newest.overwrote)} by {format_number(newest.result.value)}. If that was another station's "
        "sheet or a wrong unit, undo the import. Otherwise the next result that agrees ends the doubt"
    )
