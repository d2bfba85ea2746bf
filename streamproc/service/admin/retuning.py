"""Re-tuning many stations outside the service, which is only handed the outcomes.

A station is asked for nothing until its outcome is ready, so an interrupted run leaves none waiting.
"""

from collections.abc import Callable, Iterable, Iterator

from streamproc.calibration.model_file import split_model
from streamproc.domain.errors import InputError
from streamproc.domain.records import Decision, Record
from streamproc.runtime.workers import Workers
from streamproc.service.admin.commands import PackedFit, TakeRetune
from streamproc.service.admin.submit import change_model
from streamproc.service.config import Config
from streamproc.service.jobs.fit_task import try_fit
from streamproc.station.lifecycle.fits import FitRequest
from streamproc.station.lifecycle.jobs import FitKind
from streamproc.station.station import Station
from streamproc.station.summary import summarise
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory


def retune_stations(
    config: Config, station: str | None, analyte: str | None, workers: Workers, skip: Callable[[str], object]
) -> Iterator[tuple[str, Decision]]:
    """Re-tune the station and analyte named, or all, and give the decisions. `skip` is told why any is left out."""
    with Store(config.state_dir) as store:
        names = [row.name for row in store.chosen_stations(station)]
        for command in workers.map(_search, _requests(store, config, names, analyte, skip)):
            try:
                yield from ((command.station, decision) for decision in change_model(config, command))
            except InputError as error:  # pinned or moved meanwhile
                skip(f"{command.station}: {error}")


class _ReadOnlyHistory(StoredHistory):
    """Discards writes, so that a station can show which fits it would ask for without changing the store."""

    def add(self, record: Record) -> None:
        pass

    def save_state(self, name: str, content: bytes) -> None:
        pass


def _requests(
    store: Store, config: Config, names: Iterable[str], only: str | None, skip: Callable[[str], object]
) -> Iterator[tuple[str, FitRequest]]:
    for name in names:
        history = _ReadOnlyHistory(store, name)
        with store.transaction():
            station = Station(history, config.station(name).settings)
            busy = {job.analyte for job in station.new_fit_jobs()}
            for analyte in [only] if only else [one.analyte for one in summarise(history).analytes]:
                try:
                    station.retune(analyte)
                except InputError as error:
                    skip(f"{name}: {error}")
                    continue
                if analyte in busy:
                    skip(
                        f"{name}: a fit of {analyte} is under way; try again when the service has finished it"
                    )
            requests = [request for request in station.fits_wanted() if request.kind is FitKind.RETUNE]
        yield from ((name, request) for request in requests)


def _search(task: tuple[str, FitRequest]) -> TakeRetune:
    station, request = task
    result = try_fit(request)
    if isinstance(result, str):
        return TakeRetune(station, request.analyte, request.digest, result)
    body, absorbance = split_model(result.model)
    spectra = absorbance.astype("<f4").tobytes()
    fitted = PackedFit(body, spectra, absorbance.shape[1], result.evidence, result.challenger_won)
    return TakeRetune(station, request.analyte, request.digest, fitted)
