"""Judging what a station published against the truth, and against the run without the mistake."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from benchmarks.mistakes.catalogue import WEEK, Mistake
from benchmarks.mistakes.inputs import Entry, Inputs, Scenario
from benchmarks.mistakes.play import Outcome, play
from streamproc.domain.alarms import AlarmKind
from streamproc.domain.arrays import Indices, Mask
from streamproc.domain.times import DAY, EARLIEST

MOST_EXTRA_WRONG = 0.01
MOST_SPOILT_GOOD = 0.1  # a check needs a few frames to be sure,
FRAMES_TO_NOTICE = 3  # and these first ones are not counted
MOST_FLAGS_CHANGED = 0.01  # of the readings after an undo
LEAST_GOOD = 0.9
UNDONE_AFTER, WATCHED_AFTER_UNDO = 3 * WEEK, 4 * WEEK
WARM_UP = 60 * DAY  # as in a backtest
# The share of good readings and the mean absolute error that release 0.1.0 has on `river`, with `auto`.
RELEASED = {"doc": (0.880, 0.845), "no3_n": (0.882, 0.563)}
MOST_GOOD_LOST = 0.02
# A change in the water is followed if this holds for the last month.
LEAST_GOOD_AFTER_CHANGE, MOST_ERROR_AFTER_CHANGE = 0.8, 0.1


@dataclass
class Finding:
    """A row of the table."""

    name: str
    scenario: str
    seed: int
    cells: dict[str, str] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)

    def note(self, column: str, text: str, missed: bool = False) -> None:
        self.cells[column] = f"**{text}**" if missed else text
        self.misses += [column] * bool(missed)


@lru_cache(maxsize=4)
def _reference(scenario: Scenario, inputs: Inputs, recipe: str) -> Outcome:
    return play(scenario, inputs, recipe)


def good_and_wrong(scenario: Scenario, outcome: Outcome) -> Mask:
    truth = np.array(list(scenario.truth.values()))
    return outcome.good & ((outcome.value > 2 * truth) | (outcome.value < truth / 2))


def extra_wrong(scenario: Scenario, outcome: Outcome, clean: Outcome, since: int = EARLIEST) -> float:
    """For the worse analyte, as a share of the readings that have a truth and, in the clean run, a value."""
    rows = scenario.times >= since
    judged = np.isfinite(clean.value + np.array(list(scenario.truth.values())))
    wrong, anyway = (good_and_wrong(scenario, one)[:, rows].sum(axis=1) for one in (outcome, clean))
    return float(np.max((wrong - anyway) / judged[:, rows].sum(axis=1)))


def alarmed(scenario: Scenario, outcome: Outcome, spill: Indices) -> bool:
    """The alarm must go on anew, between the frame before the spill and the frame after it."""
    start, end = scenario.times[np.clip([spill[0] - 1, spill[-1] + 1], 0, len(scenario.times) - 1)]
    return any(kind == AlarmKind.LIMIT_EXCEEDED and start <= time <= end for time, kind in outcome.alarms)


def audit_mistake(scenario: Scenario, mistake: Mistake, recipe: str) -> Finding:
    inputs, finding = mistake.make(scenario), Finding(mistake.name, scenario.name, scenario.seed)
    clean, outcome = _reference(scenario, mistake.without(scenario), recipe), play(scenario, inputs, recipe)

    extra = extra_wrong(scenario, outcome, clean)
    text = f"{extra:+.1%}"
    if mistake.unnoticeable:
        wrong_until = max(entry.arrives for entry in inputs.mistaken)
        analytes = {entry.item.analyte for entry in inputs.mistaken}
        right = min(at for at, item in inputs.entries if at > wrong_until and item.analyte in analytes)
        extra = extra_wrong(scenario, outcome, clean, since=right + 1)
        text = f"{extra:+.1%} ({text} in all)"
    finding.note("extra wrong", text, extra > MOST_EXTRA_WRONG)

    valued = np.isfinite(clean.value)
    finding.note("good", f"{outcome.good[valued].mean():.0%} of {clean.good[valued].mean():.0%}")
    if spoilt := sorted(inputs.spoilt)[FRAMES_TO_NOTICE:]:
        share = outcome.good[:, spoilt].mean(axis=1).max()
        finding.note("spoilt but good", f"{share:.0%}", share > MOST_SPOILT_GOOD)

    more = sorted(
        kind for kind in {kind for _, kind in outcome.alarms} if outcome.count(kind) > clean.count(kind)
    )
    lacking = mistake.alarm is not None and mistake.alarm not in more
    finding.note("more alarms", ", ".join(more + [f"no {mistake.alarm}"] * lacking), lacking)

    spills = [spill for spill in scenario.spills if alarmed(scenario, clean, spill)]
    # No alarm is owed for a spill that passed while the link was down.
    spills = [spill for spill in spills if np.array_equal(inputs.arrives[spill], scenario.times[spill])]
    raised = sum(alarmed(scenario, outcome, spill) for spill in spills)
    finding.note("spills", f"{raised}/{len(spills)}", mistake.of_clock and raised < len(spills))

    if mistake.undo:
        finding.note("undone", *_audit_undo(scenario, mistake, inputs, clean, recipe))
    return finding


def _audit_undo(
    scenario: Scenario, mistake: Mistake, inputs: Inputs, clean: Outcome, recipe: str
) -> tuple[str, bool]:
    time = max(entry.arrives for entry in inputs.mistaken) + UNDONE_AFTER
    later = scenario.rows(time + 1, WATCHED_AFTER_UNDO, at_least=30)
    until = int(scenario.times[later[-1]])
    keys = {entry.item.key for entry in inputs.mistaken}
    if mistake.undo == "correct":
        items, never = [item for _, item in scenario.inputs.entries if item.key in keys], clean
    else:
        items = [replace(item, withdrawn=True) for _, item in inputs.mistaken]
        never = play(scenario, scenario.inputs.without(keys), recipe, until)
    undone = play(scenario, inputs.with_entries(*(Entry(time, item) for item in items)), recipe, until)
    text, missed = compare_after(later, undone, never)
    return f"{mistake.undo}: {text}", missed


def compare_after(later: Indices, undone: Outcome, never: Outcome) -> tuple[str, bool]:
    """Every later reading must come from the very model that it would have come from."""
    same = undone.model[:, later] == never.model[:, later]
    changed = np.mean(undone.good[:, later] != never.good[:, later])
    flags = f", {changed:.1%} of flags differ" if changed else ""
    if same.all():
        return f"same model{flags}", changed > MOST_FLAGS_CHANGED
    apart = np.abs(undone.value[:, later] / never.value[:, later] - 1)
    largest = np.max(apart, initial=0, where=np.isfinite(apart))
    return f"other model{' at first' * bool(same[:, -1].all())}, up to {largest:.1%} apart{flags}", True


def audit_clean(scenario: Scenario, recipe: str) -> Finding:
    """Every frame of the simulator's probe is sound."""
    outcome, finding = (
        _reference(scenario, scenario.inputs, recipe),
        Finding("none", scenario.name, scenario.seed),
    )
    rows = scenario.times >= scenario.times[0] + WARM_UP
    for row, (analyte, truth) in enumerate(scenario.truth.items()):
        good, error = outcome.good[row, rows].mean(), np.nanmean(np.abs(outcome.value[row] - truth)[rows])
        least, most = LEAST_GOOD, np.inf
        if scenario.name == "river":
            least, most = RELEASED[analyte][0] - MOST_GOOD_LOST, RELEASED[analyte][1]
        wrong = good_and_wrong(scenario, outcome)[row, rows].mean()
        text = f"{analyte}: {good:.1%} good, {wrong:.1%} good and wrong, mean error {error:.3f}"
        finding.note(analyte, text, good < least or (recipe == "auto" and round(error, 3) > most))
    return finding


def audit_change(scenario: Scenario, size: float, recipe: str) -> Finding:
    outcome = play(scenario, scenario.inputs, recipe)
    finding = Finding(f"organic-change-x{size:g}", scenario.name, scenario.seed)
    rows = scenario.times > scenario.times[-1] - 30 * DAY
    for row, (analyte, truth) in enumerate(scenario.truth.items()):
        good, error = outcome.good[row, rows].mean(), np.median(np.abs(outcome.value[row] / truth - 1)[rows])
        followed = good >= LEAST_GOOD_AFTER_CHANGE and error <= MOST_ERROR_AFTER_CHANGE
        finding.note(
            analyte, f"{analyte}, last month: {good:.1%} good, median error {error:.1%}", not followed
        )
    return finding
