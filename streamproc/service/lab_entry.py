"""Entering lab results by hand or from a sheet, and telling what became of each."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord
from streamproc.service.commands import AddLabs, Command
from streamproc.service.config import Config
from streamproc.service.store.database import FILE_NAME, Store
from streamproc.service.store.ledger import StoreLedger
from streamproc.service.submit import submit


class Entered(NamedTuple):
    station: str
    record: LabRecord
    change: Literal["new", "corrected", "unchanged"]


def enter_results(
    config: Config, results: dict[str, list[LabResult]], send: Callable[[Command], int] | None = None
) -> list[Entered]:
    """All are taken, or none. `send` is for callers inside the service."""
    before = _records(config, results)
    for station, sheet in results.items():
        if unknown := [
            result for result in sheet if result.withdrawn and (station, result.key) not in before
        ]:
            raise InputError(f"{station} has no {unknown[0].analyte} result at that time to withdraw")
    (send or partial(submit, config))(AddLabs(results))
    return [
        Entered(
            station,
            record,
            "new"
            if (station, key) not in before
            else "unchanged"
            if before[station, key].result == record.result
            else "corrected",
        )
        for (station, key), record in _records(config, results).items()
    ]


def _records(config: Config, results: dict[str, list[LabResult]]) -> dict[tuple[str, str], LabRecord]:
    if not (config.state_dir / FILE_NAME).exists():
        return {}
    with Store(config.state_dir) as store:
        ledgers = {station: StoreLedger(store, station) for station in results if store.has_station(station)}
        return {
            (station, result.key): record
            for station, ledger in ledgers.items()
            for result in results[station]
            if (record := ledger.record(LabRecord, result.key))
        }
