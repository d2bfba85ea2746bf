"""The stations that are in memory, and the transaction that keeps them in step with the store."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from streamproc.domain.errors import InputError
from streamproc.domain.station_id import check_station_id
from streamproc.service.config import Config
from streamproc.service.configured_models import ConfiguredModels
from streamproc.service.jobs.fit_task import FitOutcome, FitTask
from streamproc.station.lifecycle.jobs import FitJob
from streamproc.station.settings import StationSettings
from streamproc.station.station import Station
from streamproc.store import moves
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LoadedStation:
    station: Station
    history: StoredHistory
    settings: StationSettings


class StationCache:
    """Builds each station from the store when it is first needed, and notes which ones a transaction uses."""

    def __init__(self, store: Store, config: Config) -> None:
        self.loaded: dict[str, LoadedStation] = {}
        self.in_use: dict[str, LoadedStation] = {}
        self.elsewhere = moves.stations_at(store, "gone") | moves.stations_at(store, "expected")
        self.configured_models = ConfiguredModels(config)
        self._store, self._config = store, config

    def get(self, name: str, create: bool = False) -> LoadedStation:
        """Call it inside `Fleet.transaction`."""
        if loaded := self.loaded.get(name):
            self.in_use[name] = loaded
            return loaded
        self.check_here(name)
        if (create or name in self._config.stations) and not self._store.has_station(name):
            self._create(name)
        history, settings = StoredHistory(self._store, name), self._config.station(name).settings
        station = Station(history, settings, self._config.silent_after(name))
        loaded = LoadedStation(station, history, settings)
        self.loaded[name] = self.in_use[name] = loaded
        self.configured_models.install_if_new(name, loaded.station, history)
        return loaded

    def _create(self, name: str) -> None:
        check_station_id(name)
        limit = self._config.max_stations
        if name not in self._config.stations and self._store.last_id("stations") >= limit:
            raise InputError(f"there are {limit:,} stations already; raise max_stations to take more")
        self._store.add_station(name)

    def check_here(self, name: str) -> None:
        if name in self.elsewhere:
            raise InputError(f"another service has the station {name}: run this there")

    def exclude(self, name: str) -> None:
        """Drop a station that another service has taken over, and refuse to load it again."""
        self.elsewhere.add(name)
        self.loaded.pop(name, None)


class Fleet:
    """A store, its stations and their fits, which change together or not at all."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self.stations = StationCache(store, config)
        self._queued_fits: list[FitTask] = []
        self._rolled_back: set[str] = set()
        self._after_commit: list[Callable[[], object]] = []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If it fails, the stations that took part are built again from what the store still holds."""
        stations = self.stations
        try:
            with self.store.transaction():
                for name in self._rolled_back:  # at once, so that they ask again for the fits they were due
                    if self.store.has_station(name):
                        stations.get(name)
                yield
                for name, loaded in stations.in_use.items():
                    for job in loaded.station.new_fit_jobs():
                        self.queue_fit(name, job)
                    loaded.station.checkpoint()
        except BaseException:
            for name in stations.in_use:
                del stations.loaded[name]
            self._rolled_back = set(stations.in_use)
            raise
        else:
            self._rolled_back.clear()
            for action in self._after_commit:
                action()
        finally:
            self._after_commit.clear()
            stations.in_use.clear()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Run an action once the present transaction has committed, and not at all if it fails."""
        self._after_commit.append(action)

    def queue_fit(self, name: str, job: FitJob) -> None:
        """The fit waits for the commit, because its worker reads the samples from the store."""
        task = FitTask(self.config.state_dir, name, self.stations.loaded[name].settings, job)
        self.after_commit(lambda: self._queued_fits.append(task))

    def new_fit_tasks(self) -> list[FitTask]:
        """The fits that committed transactions have asked for since the last call."""
        tasks, self._queued_fits = self._queued_fits, []
        return tasks

    def take_fit(self, name: str, job: FitJob, outcome: FitOutcome) -> None:
        station = self.stations.get(name).station
        if isinstance(outcome, str):
            log.warning("a fit for %s failed, and its model stays: %s", name, outcome)
            station.fit_failed(job, outcome)
        else:
            station.take_fit(outcome)

    def is_fitting(self, name: str) -> bool:
        loaded = self.stations.loaded.get(name)
        return name in self._rolled_back or (loaded is not None and loaded.station.fits_pending > 0)
