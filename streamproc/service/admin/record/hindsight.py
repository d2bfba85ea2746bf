"""Hindsight as one operation. The caller and its workers fit and score, so live frames never wait for it."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.flags import Reason
from streamproc.domain.readings import Readings
from streamproc.domain.times import DAY
from streamproc.record.hindsight import Outcome, Trial, plan_trial, run_trials
from streamproc.record.rescore import rescore
from streamproc.record.reviewed import ReviewedRecord
from streamproc.record.series import Series
from streamproc.record.summaries import summarise
from streamproc.runtime.workers import IN_PROCESS, Workers
from streamproc.service.admin.control import HealthRequest, ask
from streamproc.service.admin.record.revision import store_revision
from streamproc.service.config import Config
from streamproc.service.station_record import find_name, open_record
from streamproc.station.context import StationContext
from streamproc.station.quality.correction import FoulingCorrection
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.readings import PUBLISHED

_LONGEST_PERIOD = 366 * DAY  # its readings are held in memory
_REBUILD_WAIT_S = 120.0


class AnalyteHindsight(NamedTuple):
    analyte: str
    unit: str
    kept: bool  # whether the record takes the new values, or would but for a dry run
    verdict: str  # why, as a sentence
    results: int  # held-out lab results
    published_error: float | None  # their mean absolute error
    hindsight_error: float | None
    revised: int  # values
    mean_before: float | None  # of the period, as a summary gives it
    mean_after: float | None


class Hindsight(NamedTuple):
    revision: int | None  # None if nothing was stored
    analytes: list[AnalyteHindsight]
    cleanings: list[str]  # what each corrected, or why it did not
    before: dict[str, Series]  # each analyte's record, for a preview
    after: dict[str, Series]


def run_hindsight(
    config: Config,
    station: str,
    start: int,
    end: int,
    analytes: Sequence[str] = (),
    dry_run: bool = False,
    workers: Workers = IN_PROCESS,
) -> Hindsight:
    """Revise the analytes that gain by it, up to `end`, which is left out. Never call it in the main loop."""
    done, batches = work_out_hindsight(config, station, start, end, analytes, workers)
    revision = store_revision(config, station, batches)[0] if batches and not dry_run else None
    return done._replace(revision=revision)


def work_out_hindsight(
    config: Config, station: str, start: int, end: int, analytes: Sequence[str], workers: Workers = IN_PROCESS
) -> tuple[Hindsight, list[Readings]]:
    """Give the outcome and the readings to store. It only reads, so any process can do it."""
    if not 0 < end - start <= _LONGEST_PERIOD:
        raise InputError("hindsight takes a period of up to a year, which starts before it ends")
    with Store(config.state_dir) as store:
        _wait_for_rebuilds(store, config, station)
        with store.transaction():
            record = open_record(store, config, station)
            context = StationContext(StoredHistory(store, station), config.station(station).settings)
            plans = {
                name: Outcome("The period is approved: `streamproc review reopen` unlocks it.")
                if not record.open_stretches(start, end, name)
                else plan_trial(context, name, start, end)
                for name in _chosen(record, analytes, start, end)
            }
        # The fits take a while, and an open transaction would keep the service's write-ahead log growing.
        trials = {name: plan for name, plan in plans.items() if isinstance(plan, Trial)}
        outcomes = {name: plan for name, plan in plans.items() if isinstance(plan, Outcome)}
        outcomes |= zip(trials, run_trials(list(trials.values()), workers), strict=True)
        batches, cleanings = list[Readings](), list[str]()
        if models := [one.model for one in outcomes.values() if one.model]:
            correction = FoulingCorrection(context.history, start, end - 1)
            days = rescore(
                context.history, context.settings, start, end - 1, models, correction.has_film, workers
            )
            published = open_record(store, config, station, PUBLISHED)
            batches = list(_revised(days, trials, open_record(store, config, station), published))
            cleanings = correction.findings
        with store.transaction():
            done = _compare(open_record(store, config, station), batches, outcomes, start, end)
    return done._replace(cleanings=cleanings), batches


def _wait_for_rebuilds(store: Store, config: Config, station: str) -> None:
    """A review often begins with a mark or an undo, after which the running service rebuilds the models."""
    deadline = time.monotonic() + _REBUILD_WAIT_S
    while time.monotonic() < deadline:
        with store.transaction():
            states = StationContext(StoredHistory(store, station)).state.analytes.values()
        if not any(one.rebuilding for one in states) or ask(config.state_dir, HealthRequest(False)) is None:
            return
        time.sleep(0.5)


def _chosen(record: ReviewedRecord, typed: Sequence[str], start: int, end: int) -> list[str]:
    modelled = sorted(name for kind, name in record.units if kind == "analyte")
    names = sorted({find_name(record, one, start, end) for one in typed}) or modelled
    if not modelled:
        raise InputError(f"{record.station} has no model yet: install one, or give it more lab results")
    if others := [name for name in names if name not in modelled]:
        raise InputError(f"{others[0]} is not read by a model: hindsight is for {', '.join(modelled)}")
    if not any(record.open_stretches(start, end, name) for name in names):
        raise InputError(
            f"that period of {record.station} is approved: `streamproc review reopen` unlocks it"
        )
    return names


def _revised(
    days: Iterable[Readings], trials: Mapping[str, Trial], record: ReviewedRecord, published: ReviewedRecord
) -> Iterator[Readings]:
    """Leave out what is approved, from another probe or unreadable, so that the record keeps its own there."""
    for day in days:
        assert day.times is not None
        wanted = np.zeros(day.value.shape, bool)
        for row, name in enumerate(day.analytes):
            trial = trials[name]
            for start, end in record.open_stretches(trial.start, trial.end, name):
                wanted[row] |= (start <= day.times) & (day.times < end) & np.isfinite(day.value[row])
        for one in published.series(int(day.times[0]), int(day.times[-1]) + 1, day.analytes):
            if one.kind == "analyte":
                _, own, theirs = np.intersect1d(day.times, one.times, return_indices=True)
                # The new model settles neither doubt: a probe may have come and gone, and held results are left out.
                standing = np.uint32(Reason.PROBE_CHANGED | Reason.LAB_CONFLICT * trials[one.name].disputed)
                day.reasons[day.analytes.index(one.name), own] |= one.reasons[theirs] & standing
        cuts = np.flatnonzero((wanted[:, 1:] != wanted[:, :-1]).any(axis=0)) + 1
        for first, last in pairwise([0, *cuts.tolist(), len(day)]):
            if rows := np.flatnonzero(wanted[:, first]).tolist():
                yield Readings(
                    tuple(day.analytes[row] for row in rows),
                    tuple(day.models[row] for row in rows),
                    day.value[rows, first:last],
                    day.lower[rows, first:last],
                    day.upper[rows, first:last],
                    day.reasons[rows, first:last],
                    day.times[first:last],
                )


def _compare(
    record: ReviewedRecord, batches: list[Readings], outcomes: Mapping[str, Outcome], start: int, end: int
) -> Hindsight:
    names, series, means = sorted(outcomes), [], []
    for one in (record, record.with_revision(batches)):
        series.append({own.name: own for own in one.series(start, end, names) if own.kind == "analyte"})
        summaries = summarise(one, "whole", start, end, names, "UTC")
        means.append({row.analyte: row.mean for row in summaries if row.kind == "analyte"})
    rows = []
    for name in names:
        outcome, revised = outcomes[name], sum(len(batch) for batch in batches if name in batch.analytes)
        unused = " But the period has no stored frame to revise." * bool(outcome.model and not revised)
        rows.append(
            AnalyteHindsight(
                name,
                record.unit("analyte", name),
                bool(revised),
                outcome.verdict + unused,
                outcome.results,
                outcome.published_error,
                outcome.hindsight_error,
                revised,
                means[0].get(name),
                means[1].get(name),
            )
        )
    return Hindsight(None, rows, [], series[0], series[1])
