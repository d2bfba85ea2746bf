"""Loading, calibrating and scoring from Python. The `calibrate` command goes through here too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from logging import getLogger
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from streamproc.calibration.accuracy import GivenAccuracies, read_accuracies
from streamproc.calibration.gathering import PairedSamples, PairedStations, gather_by_site
from streamproc.calibration.model import Model
from streamproc.calibration.pairing import WINDOW, on_grid
from streamproc.domain.analytes import standardise
from streamproc.domain.errors import InputError
from streamproc.domain.flags import explain
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.readings import Readings
from streamproc.domain.sensors import SensorSeries
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.domain.times import from_datetime, parse_duration
from streamproc.formats.input_files import Paths
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.sensors.files import read_station_sensors
from streamproc.formats.spectra.files import read_spectra
from streamproc.formats.stations import (
    LabsBySite,
    match_labs,
    of_one_station,
    read_station_labs,
    read_stations,
    under_site,
)
from streamproc.station.offline_fits import Calibrated, fit_analytes, with_predictors
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.recorded import score_spectra, usable

if TYPE_CHECKING:
    from streamproc.calibration.comparison import Comparison
    from streamproc.calibration.transfer import Transfer

log = getLogger(__name__)


def load_spectra(paths: Paths, **options: Any) -> Spectra:
    """Spectra from a file, a folder or a list of them. Options are the commands', such as `tz`.

    Files on several grids come on the grid of the latest, with NaN where an earlier one does not reach.
    """
    return on_one_grid(read_spectra(paths, ReadOptions(**options)))


def on_one_grid(batches: Sequence[Spectra]) -> Spectra:
    if len(batches) == 1:
        return batches[0]
    if len({(batch.unit, batch.times is None) for batch in batches}) > 1:
        raise InputError("these spectra mix AU with Abs/m, or times with names: load each kind by itself")
    log.warning("the spectra are on %d grids, and were resampled to %s", len(batches), batches[-1].grid)
    spectra = concatenate([on_grid(batch, batches[-1].grid) for batch in batches])
    return spectra if spectra.times is None else spectra.take(np.argsort(spectra.times, kind="stable"))


def load_labs(paths: Paths, **options: Any) -> list[LabResult]:
    """Lab results from a sheet, a folder or a list of them."""
    return of_one_station(read_station_labs(paths, ReadOptions(**options)))


def load_sensors(paths: Paths, **options: Any) -> SensorSeries:
    """One station's other sensors, from a file, a folder or a list of them. `site` chooses among several."""
    return read_station_sensors(paths, [""], ReadOptions(**options))[""]


def load_stations(
    spectra: Paths, labs: Paths = (), **options: Any
) -> dict[str, tuple[Spectra, list[LabResult]]]:
    """Each station's spectra and lab results, from files that name the station in a column."""
    stations = read_stations(spectra, labs, ReadOptions(**options))
    return {site: (on_one_grid(files.spectra), files.labs) for site, files in stations.items()}


def make_spectra(
    wavelengths: ArrayLike,
    absorbance: ArrayLike,
    times: Iterable[datetime] | None = None,
    samples: Iterable[str] | None = None,
) -> Spectra:
    """Spectra from a row of Abs/m each, with `times` that have a zone or the names of `samples`."""
    grid, rows = Grid(wavelengths), np.ascontiguousarray(np.atleast_2d(np.asarray(absorbance, np.float32)))
    if rows.shape[1:] != (len(grid),):
        raise InputError(f"expected a row of {len(grid)} channels for each spectrum, not {rows.shape}")
    try:
        moments = None if times is None else np.array([from_datetime(time) for time in times], np.int64)
    except TypeError:
        raise InputError("times must be datetimes that have a zone") from None
    names = None if samples is None else tuple(map(str, samples))
    if any(column is not None and len(column) != len(rows) for column in (moments, names)):
        raise InputError(f"expected a time or a name for each of the {len(rows)} spectra")
    return Spectra(grid, rows, moments, names)


def find_samples(
    spectra: Spectra | Iterable[Spectra],
    labs: Iterable[LabResult],
    analytes: Sequence[str] = (),
    window: int = WINDOW,
    clock_offset: int = 0,
) -> PairedSamples:
    """Pair the lab results of these analytes, or of all, with spectra that have no probe fault."""
    [gathered] = find_samples_by_station(
        spectra, under_site(labs), analytes, window, clock_offset
    ).stations.values()
    return gathered


def find_samples_by_station(
    spectra: Spectra | Iterable[Spectra],
    labs: LabsBySite,
    analytes: Sequence[str] = (),
    window: int = WINDOW,
    clock_offset: int = 0,
) -> PairedStations:
    """Do as `find_samples` does for each station. Each batch of spectra names its station in `site`."""
    present = sorted({lab.analyte for results in labs.values() for lab in results if not lab.withdrawn})
    wanted = [name if name in present else standardise(name, "")[0] for name in analytes]
    if absent := [name for name in wanted if name not in present]:
        raise InputError(f"the lab results have no {', '.join(absent)}: they have {', '.join(present)}")
    if window < 0:
        raise InputError("the pairing window cannot be negative")
    checks: dict[str, ProbeChecks] = defaultdict(ProbeChecks)
    batches = [spectra] if isinstance(spectra, Spectra) else spectra
    checked = ((batch, usable(batch, checks[batch.site])) for batch in batches)
    chosen = {site: [lab for lab in own if lab.analyte in (wanted or present)] for site, own in labs.items()}
    return gather_by_site(checked, chosen, window, clock_offset)


def calibrate(
    spectra: Spectra | Iterable[Spectra],
    labs: Iterable[LabResult],
    analytes: str | Sequence[str] = (),
    recipe: str = "auto",
    *,
    sensors: SensorSeries | None = None,
    settings: Mapping[str, Any] | None = None,
    accuracy: GivenAccuracies | None = None,
    seed: int = 0,
    window: str = "30min",
    clock_offset: str = "0",
    progress: Callable[[str, float], None] | None = None,
) -> tuple[Model, ...]:
    """Fit a model for each analyte named, or for all. Omissions and models not fit for use are logged.

    `accuracy` is what each analyte needs, as in `{"cod": "15% or 2"}`. A model may read one of the `sensors`.
    """
    analytes = [analytes] if isinstance(analytes, str) else analytes
    gathered = find_samples(spectra, labs, analytes, parse_duration(window), parse_duration(clock_offset))
    for line in gathered.explain_unpaired():
        log.warning("%s", line)
    fitted = fit_analytes(gathered, bool(analytes), [recipe], seed, settings, progress, accuracy=accuracy)
    return _logged(with_predictors(fitted, gathered, sensors, parse_duration(clock_offset)))


def calibrate_network(
    stations: Mapping[str, tuple[Spectra, Sequence[LabResult]]],
    analytes: str | Sequence[str] = (),
    recipe: str = "auto",
    *,
    network: bool = True,
    sensors: Mapping[str, SensorSeries] | None = None,
    settings: Mapping[str, Any] | None = None,
    accuracy: GivenAccuracies | None = None,
    seed: int = 0,
    window: str = "30min",
    clock_offset: str = "0",
    progress: Callable[[str, float], None] | None = None,
) -> dict[str, tuple[Model, ...]]:
    """Do as `calibrate` does for each station of `load_stations`.

    They learn from each other, unless `network` is False. A station that can have no model is logged, and left out.
    """
    from streamproc.station.neighbours import Neighbours

    paired = find_samples_by_station(
        [replace(spectra, site=site) for site, (spectra, _) in stations.items()],
        {site: labs for site, (_, labs) in stations.items()},
        [analytes] if isinstance(analytes, str) else analytes,
        parse_duration(window),
        parse_duration(clock_offset),
    )
    neighbours, models, failures = Neighbours(paired.stations if network else {}), {}, []
    for site, gathered in paired.stations.items():
        for line in gathered.explain_unpaired():
            log.warning("%s: %s", site, line)
        try:
            lent = neighbours.lend(site, gathered)
            fitted = fit_analytes(
                gathered, False, [recipe], seed, settings, progress, accuracy=accuracy, borrowed=lent
            )
            fitted = with_predictors(
                fitted, gathered, (sensors or {}).get(site), parse_duration(clock_offset)
            )
            models[site] = _logged(fitted, f"{site}: ")
        except InputError as error:
            failures.append(f"{site!r}: {error}")
            log.warning("no model for %s", failures[-1])
    if not models:
        raise InputError(f"no station could be calibrated. {'; '.join(failures[:3])}")
    return models


def _logged(calibrated: Calibrated, prefix: str = "") -> tuple[Model, ...]:
    for why in calibrated.skipped:
        log.warning("%sskipped: %s", prefix, why)
    for model in calibrated.models:
        if model.validation and (not model.fit_for_use or model.contradicted_rows):
            log.warning("%s%s: %s", prefix, model.analyte, model.validation.verdict)
    return calibrated.models


def compare(
    spectra: Spectra | Iterable[Spectra],
    labs: Iterable[LabResult],
    analyte: str,
    recipes: Sequence[str],
    *,
    settings: Mapping[str, Any] | None = None,
    accuracy: GivenAccuracies | None = None,
    rank_by: str = "rmse",
    seed: int = 0,
    window: str = "30min",
    clock_offset: str = "0",
) -> "Comparison":
    """Validate two or more recipes on the same splits, and give their `ranking` and the `best` model."""
    if isinstance(recipes, str) or len(set(recipes)) < 2:
        raise InputError("a comparison needs a list of two or more recipes")
    gathered = find_samples(spectra, labs, [analyte], parse_duration(window), parse_duration(clock_offset))
    calibrated = fit_analytes(gathered, True, recipes, seed, settings, None, rank_by, accuracy=accuracy)
    [comparison] = calibrated.comparisons.values()
    for line in (*gathered.explain_unpaired(), *comparison.notes):
        log.warning("%s", line)
    return comparison


def transfer(
    models: Model | Iterable[Model],
    new: Spectra,
    old: Spectra | None = None,
    labs: Iterable[LabResult] = (),
    *,
    method: str = "auto",
    window: str = "30min",
    clock_offset: str = "0",
    progress: Callable[[str, float], None] | None = None,
) -> list["Transfer"]:
    """Carry each model to the probe of `new`, given the `old` probe's spectra of the same waters, or `labs`."""
    from streamproc.station.lifecycle.probe_replacement import carry_models

    chosen = [models] if isinstance(models, Model) else list(models)
    durations = parse_duration(window), parse_duration(clock_offset)
    [own] = match_labs([new.site], under_site(labs)).labs.values()
    return carry_models(chosen, new, old, own, method, *durations, progress)


def score(
    models: Model | Iterable[Model],
    spectra: Spectra,
    *,
    accuracy: GivenAccuracies | None = None,
    sensors: SensorSeries | None = None,
) -> Readings:
    """Readings with intervals and flags: a row per analyte, in order of name, and a column per spectrum."""
    chosen = [models] if isinstance(models, Model) else list(models)
    return next(score_batches(chosen, [spectra], accuracy, sensors))


def score_batches(
    models: Sequence[Model],
    batches: Iterable[Spectra],
    accuracy: GivenAccuracies | None = None,
    sensors: SensorSeries | None = None,
) -> Iterator[Readings]:
    """Readings for each batch in turn. An `accuracy` replaces a model's own, and leaves its id as it is."""
    needed = read_accuracies(accuracy, [model.analyte for model in models])
    held = [replace(one, accuracy=needed[one.analyte]) if one.analyte in needed else one for one in models]
    ids = tuple(model.id for model in sorted(models, key=lambda model: model.analyte))
    return (replace(readings, models=ids) for readings in score_spectra(held, batches, sensors))


def as_table(readings: Readings) -> dict[str, Any]:
    """The columns that `streamproc score` writes, ready for `pandas.DataFrame`. Times are UTC."""
    if readings.times is not None:
        label, names = "time", readings.times.astype("datetime64[us]")
    else:
        label, names = "sample", np.array(readings.samples or range(1, len(readings) + 1))
    return {
        label: np.repeat(names, len(readings.analytes)),
        "analyte": np.tile(readings.analytes, len(readings)),
        "value": readings.value.T.ravel(),
        "lower": readings.lower.T.ravel(),
        "upper": readings.upper.T.ravel(),
        "flag": readings.flags.T.ravel(),
        "reason": [explain(reasons)[1] for reasons in readings.reasons.T.ravel().tolist()],
        "model": np.tile(readings.models, len(readings)),
    }
