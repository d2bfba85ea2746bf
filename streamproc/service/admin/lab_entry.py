"""Entering lab results by hand or from a sheet, and telling what became of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord
from streamproc.domain.times import MINUTE
from streamproc.formats.labs.files import without_seconds
from streamproc.formats.notes import Notes
from streamproc.formats.tables.row_filter import site_key
from streamproc.service.admin.commands import AddLabs, Command
from streamproc.service.admin.submit import submit
from streamproc.service.config import Config
from streamproc.station.summary import summarise
from streamproc.store.database import FILE_NAME, Store
from streamproc.store.history import StoredHistory

Results = dict[str, list[LabResult]]  # by station


class EnteredResult(NamedTuple):
    station: str
    record: LabRecord
    change: str


class SheetRow(NamedTuple):
    """A sheet's result, and the stored record that it stands for."""

    station: str
    result: LabResult
    earlier: LabRecord | None

    @property
    def change(self) -> str:
        return _change(self.earlier, self.result)


def _change(earlier: LabRecord | None, result: LabResult) -> str:
    if earlier is None:
        return "not found" if result.withdrawn else "new"
    if result.withdrawn:
        return "unchanged" if earlier.result.withdrawn else "withdrawn"
    return "unchanged" if earlier.result == result else "corrected"


def compare_sheet(config: Config, results: Results, notes: Notes, withdraw: bool = False) -> list[SheetRow]:
    """What entering a sheet, or withdrawing it, would change. It writes nothing."""
    lines = []
    for station, history in _histories(config, results):
        keys = {result.key for result in results[station]}
        for result in results[station]:
            if result.time is None:
                raise InputError(f"the {result.analyte} result {result.sample!r} needs its sampling time")
            near = history.records(LabRecord, result.time - MINUTE, result.time + MINUTE) if history else []
            same = [one for one in near if one.key == result.key]
            same += [one for one in near if one.key not in keys and _resaved(one.result, result)]
            earlier = min(same, key=lambda one: one.result.withdrawn, default=None)
            entry = replace(result, withdrawn=withdraw)
            if earlier and earlier.key != result.key:
                notes.caution("results whose times differ from stored ones only by lost seconds count once")
                entry = replace(earlier.result, withdrawn=withdraw)
                keys.add(earlier.key)
            lines.append(SheetRow(station, entry, earlier))
    for caution in nitrogen_form_cautions(config, {} if withdraw else results):
        notes.caution(caution)
    return lines


def _resaved(stored: LabResult, result: LabResult) -> bool:
    stored = replace(stored, withdrawn=False)
    # Results that fall into one minute as they lose their seconds get numbered as replicates.
    return any(
        replace(rough, sample=sample) in without_seconds(exact)
        for exact, rough in ((stored, result), (result, stored))
        for sample in (rough.sample, re.sub(r"#\d+$", "", rough.sample))
    )


def to_enter(lines: list[SheetRow]) -> Results:
    results: Results = {}
    for line in lines:
        if line.change != "not found":
            results.setdefault(line.station, []).append(line.result)
    return results


def nitrogen_form_cautions(config: Config, results: Results) -> list[str]:
    """Warn of results given as the ion where the station models the analyte as N, and the other way round."""
    cautions = []
    for station, history in _histories(config, results):
        modelled = {one.analyte for one in summarise(history).analytes if one.model} if history else set()
        given = {result.analyte for result in results[station] if not result.withdrawn}
        cautions += [
            f"{station} models {twin}, not {analyte}: as N and as the ion are two analytes, "
            f"so a {analyte} result does not reach that model"
            for analyte in sorted(given - modelled)
            for twin in modelled & {f"{analyte}_n", analyte.removesuffix("_n")}
        ]
    return cautions


def enter_results(
    config: Config, results: Results, send: Callable[[Command], int] | None = None
) -> list[EnteredResult]:
    """Enter all the results or none. A caller inside the service passes the service's `submit` as `send`."""
    before = _records(config, results)
    for station, sheet in results.items():
        if unknown := [
            result for result in sheet if result.withdrawn and (station, result.key) not in before
        ]:
            raise InputError(f"{station} has no {unknown[0].analyte} result at that time to withdraw")
    (send or partial(submit, config))(AddLabs(results))
    return [
        EnteredResult(station, record, _change(before.get((station, key)), record.result))
        for (station, key), record in _records(config, results).items()
    ]


def _records(config: Config, results: Results) -> dict[tuple[str, str], LabRecord]:
    return {
        (station, result.key): record
        for station, history in _histories(config, results)
        for result in results[station]
        if history and (record := history.record(LabRecord, result.key))
    }


def _histories(config: Config, results: Results) -> Iterator[tuple[str, StoredHistory | None]]:
    """Give each station with its history, which is None if nothing of it is stored yet."""
    if not (config.state_dir / FILE_NAME).exists():
        yield from ((station, None) for station in results)
        return
    with Store(config.state_dir) as store:
        for station in results:
            yield station, StoredHistory(store, station) if store.has_station(station) else None


def stations_of_sites(config: Config, sites: Iterable[str]) -> dict[str, str]:
    """The station that a sheet means by each site, ignoring case and spacing, where exactly one fits."""
    ids = set(config.stations)
    if (config.state_dir / FILE_NAME).exists():
        with Store(config.state_dir) as store:
            ids.update(row.name for row in store.stations())
    alike = defaultdict(list)
    for station in ids:
        alike[site_key(station)].append(station)
    fitting = {site: [site] if site in ids else alike[site_key(site)] for site in sites}
    return {site: stations[0] for site, stations in fitting.items() if len(stations) == 1}
