"""The stations of one store, kept in step with its transactions."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from streamproc.calibration.model_file import load_models
from streamproc.domain.errors import InputError
from streamproc.domain.station_id import check_station_id
from streamproc.domain.times import EARLIEST
from streamproc.service.config import Config
from streamproc.service.ingest.overflow import holds_messages_of
from streamproc.service.jobs.fit_task import FitTask, Outcome
from streamproc.station.lifecycle.fits import FitJob
from streamproc.station.settings import StationSettings
from streamproc.station.station import Station
from streamproc.store import moves
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.models import model_versions

log = logging.getLogger(__name__)

_FIRST_MODEL, _FIRST_MODEL_WRITTEN = "configured model", "configured model written"


@dataclass(slots=True)
class Member:
    station: Station
    history: StoredHistory
    settings: StationSettings
    newest: int  # no stored frame is later, so a later one needs no look-up to be known as new


class Fleet:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self._config = store, config
        self._members: dict[str, Member] = {}
        self._touched: dict[str, Member] = {}
        self._unloaded: set[str] = set()
        self._errands: list[FitTask] = []
        self._load_models = lru_cache(maxsize=4)(load_models)  # many stations may start from one file
        self.elsewhere = moves.stations_at(store, "gone") | moves.stations_at(store, "expected")
        self._leaving: set[str] = set()
        self._uncommitted: list[FitTask] = []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If it fails, the stations that took part are built again from what the store still holds."""
        try:
            with self.store.transaction():
                for name in self._unloaded:  # at once, so that they ask again for the fits they were due
                    if self.store.has_station(name):
                        self.member(name)
                yield
                for name, member in self._touched.items():
                    for order in member.station.new_fit_jobs():
                        self._queue(name, order)
                    member.station.checkpoint()
        except BaseException:
            for name in self._touched:
                del self._members[name]
            self._unloaded = set(self._touched)
            raise
        else:
            self._unloaded.clear()
            self._errands += self._uncommitted
            self.elsewhere |= self._leaving
            for name in self._leaving:
                self._members.pop(name, None)
        finally:
            self._leaving.clear()
            self._uncommitted.clear()
            self._touched.clear()

    def member(self, name: str, create: bool = False) -> Member:
        """A station, for use inside a transaction."""
        if member := self._members.get(name):
            self._touched[name] = member
            return member
        self.check_here(name)
        if (create or name in self._config.stations) and not self.store.has_station(name):
            self._create(name)
        section, newest = self._config.station(name), self.store.station(name).newest
        history, settings = StoredHistory(self.store, name), section.settings
        member = Member(Station(history, settings), history, settings, EARLIEST if newest is None else newest)
        self._members[name] = self._touched[name] = member
        if section.model and history.load_state(_FIRST_MODEL) != section.model.name.encode():
            self._install_first(name, section.model, bool(section.provisional))
        return member

    def check_here(self, name: str) -> None:
        if name in self.elsewhere:
            raise InputError(f"another service has the station {name}: run this there")

    def _create(self, name: str) -> None:
        check_station_id(name)
        limit = self._config.max_stations
        if name not in self._config.stations and self.store.last_id("stations") >= limit:
            raise InputError(f"there are {limit:,} stations already; raise max_stations to take more")
        self.store.add_station(name)

    def _install_first(self, name: str, path: Path, provisional: bool) -> None:
        if not path.is_file():
            raise InputError(
                f"stations.{name}.model: {path} is not a file; `streamproc calibrate` writes one"
            )
        member, models = self._members[name], self._load_models(path)
        versions = model_versions(self.store, member.history.id)
        modelled, known = {version.analyte for version in versions}, {version.model for version in versions}
        if fresh := [model for model in models if model.analyte not in modelled]:
            member.station.install(fresh, provisional=provisional)
        if any(model.analyte in modelled and model.id not in known for model in models):
            log.warning("%s keeps the models it has; `streamproc models install` puts in %s", name, path)
        member.history.save_state(_FIRST_MODEL, path.name.encode())
        member.history.save_state(_FIRST_MODEL_WRITTEN, _written(path))

    def _notice_rewritten_file(self, name: str, member: Member) -> None:
        section = self._config.station(name)
        path = section.model
        if path and path.is_file() and member.history.load_state(_FIRST_MODEL_WRITTEN) != _written(path):
            self._install_first(name, path, bool(section.provisional))

    def load_all(self) -> None:
        """Bring every station into memory. A bad model file shows now, not at some station's first frame."""
        if expected := min(moves.stations_at(self.store, "expected"), default=None):
            raise InputError(
                f"{expected} is on its way here, and its frames must wait for its history: "
                f"run `streamproc move in FILE` first, or `streamproc move cancel {expected}`"
            )
        if self._config.defaults.model:
            self._load_models(self._config.defaults.model)
        for name in (*self._config.stations, *(station.name for station in self.store.stations())):
            if name not in self.elsewhere and self._config.serves(name):
                self._notice_rewritten_file(name, self.member(name))

    def compile_scorers(self) -> None:
        """For the grid that each station is likely to send, so that its first frame does not wait."""
        for name, member in self._members.items():
            newest = member.history.frames(member.newest, member.newest)
            try:
                member.station.prepare(newest[0].spectra.grid if newest else None)
            except InputError as error:  # its messages will be quarantined, and the others go on
                log.error("%s cannot score: %s", name, error)

    def let_go(self, name: str) -> None:
        """From this commit on, the station's messages are passed over. Its history stays, as it is now."""
        if holds_messages_of(self.store, name):
            raise InputError(
                f"{name} has a backlog in the overflow: try again once `streamproc status` shows none"
            )
        if ticket := moves.ticket(self.store, "awaited", name):
            moves.unmark(self.store, "awaited", name)
            moves.mark(self.store, "gone", name, ticket)
            self._leaving.add(name)
        elif not moves.ticket(self.store, "gone", name):
            raise InputError(
                f"no other service is known to expect {name}, so its frames would be lost. Run `streamproc move "
                f"expect {name}` on the new one. If you have, this one is stopped or behind: try again once it is not"
            )

    def take_fit(self, name: str, order: FitJob, outcome: Outcome) -> None:
        station = self.member(name).station
        if isinstance(outcome, str):
            log.warning("a fit for %s failed, and its model stays: %s", name, outcome)
            station.fit_failed(order, outcome)
        else:
            station.take_fit(outcome)

    def claim_fit(self, name: str, digest: bytes) -> FitJob | None:
        """The station's order for the request with this digest, which is then the caller's to answer."""
        claimed, station = None, self.member(name).station
        for order in station.new_fit_jobs():
            request = station.request(order)
            if request is not None and request.digest == digest:
                claimed = order
            else:
                self._queue(name, order)
        return claimed

    def _queue(self, name: str, order: FitJob) -> None:
        self._uncommitted.append(FitTask(self._config.state_dir, name, self._members[name].settings, order))

    def new_errands(self) -> list[FitTask]:
        """The fits that committed transactions have asked for since the last call."""
        errands, self._errands = self._errands, []
        return errands

    def is_fitting(self, name: str) -> bool:
        member = self._members.get(name)
        return name in self._unloaded or (member is not None and member.station.fits_pending > 0)


def _written(path: Path) -> bytes:
    return str(path.stat().st_mtime_ns).encode()
