"""`streamproc calibrate`: models from recorded spectra and lab results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamproc.cli import options
from streamproc.cli.accuracy import Accuracies, by_analyte
from streamproc.cli.options import option
from streamproc.cli.station_files import Network, SensorPaths, files_by_station
from streamproc.cli.terminal import print_notes, progress_bar
from streamproc.domain.errors import InputError
from streamproc.domain.numbers import format_number, format_share
from streamproc.domain.times import parse_duration
from streamproc.domain.units import AbsorbanceUnit
from streamproc.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from streamproc.calibration.comparison import Comparison
    from streamproc.calibration.gathering import PairedSamples
    from streamproc.calibration.holdout import Stations
    from streamproc.calibration.model import Model
    from streamproc.station.offline_fits import Calibrated


@options.reads_files
def command(
    reading: ReadOptions,
    spectra: options.SpectraPaths,
    labs: options.LabPaths,
    out: options.ModelOut,
    analyte: options.Analytes = None,
    recipe: Annotated[
        list[str] | None,
        option(
            "NAME",
            "auto (the default), pls, svr, lssvm, pso-lssvm, pca-pso-lssvm, ga-pls, correlation-pls, "
            "uv254, derivative-svr, derivative-linear or derivative-ann. Repeat it to compare several "
            "and keep the best.",
        ),
    ] = None,
    rank_by: Annotated[
        Literal["rmse", "mre", "mae", "r2", "bias", "worst", "time"],
        option("MEASURE", "Of several recipes: rmse, mre, mae, r2, bias, worst or time."),
    ] = "rmse",
    assignments: Annotated[
        list[str] | None,
        option("KEY=VALUE", "A setting, as in band=220,400 or ga-pls.wavelengths=6. May repeat.", "--set"),
    ] = None,
    accuracy: Accuracies = None,
    report: Annotated[Path | None, option("HTML", "Write a report with charts.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="The same seed gives the same model.")] = 0,
    window: Annotated[str, option("DURATION", "How far a frame may be from a lab sample's time.")] = "30min",
    clock_offset: Annotated[
        str, option("DURATION", "The probe's clock less the sampler's, as in -1h.")
    ] = "0",
    leave_out: Annotated[
        list[str] | None,
        option(
            "WHAT", "Do not use a sample (by name, * allowed), a station, a time or FROM..TO. May repeat."
        ),
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        option(
            "WHAT", "As --leave-out, and give the errors there. 'stations' or 'campaigns' takes each in turn."
        ),
    ] = None,
    network: Network = True,
    sensors: SensorPaths = None,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a model for each analyte, and say how well it predicts samples that it never saw."""
    from streamproc.calibration.comparison import share_settings
    from streamproc.calibration.gathering import PairedSamples, explain_unpaired
    from streamproc.calibration.gathering import pool as pool_stations
    from streamproc.cli import holdout
    from streamproc.formats.notes import Notes
    from streamproc.formats.sensors.files import read_station_sensors
    from streamproc.formats.spectra.files import stream_all_sites
    from streamproc.formats.stations import read_station_labs
    from streamproc.library import find_samples_by_station
    from streamproc.runtime.workers import Workers
    from streamproc.station.neighbours import Neighbours
    from streamproc.station.offline_fits import fit_analytes, with_predictors

    settings, needed = _settings(assignments or []), by_analyte(accuracy)
    recipes = [name.strip() for names in recipe or ["auto"] for name in names.split(",")]
    share_settings(recipes, settings)
    inputs = [*spectra, *labs, *(sensors or ())]
    _check_outputs(out, report, inputs)
    notes = Notes()
    zone, offset = reading.for_labs().tz, parse_duration(clock_offset)
    results = holdout.leave_out(read_station_labs(labs, reading, notes), leave_out or (), zone)
    batches = stream_all_sites(spectra, replace(reading, for_pairing=True), notes)
    paired = find_samples_by_station(batches, results, analyte or (), parse_duration(window), offset)
    series = read_station_sensors(sensors, list(paired.stations), reading, notes) if sensors else {}

    def fit_without_held(rest: "Stations", site: str, own: PairedSamples, name: str) -> "Model":
        lent = Neighbours(_only(rest, name) if in_network else {}).lend(site, own)
        given = _only({site: own if lent or site in rest else pool_stations(list(rest.values()))}, name)[site]
        if not (lent or given.samples):
            raise InputError("no other samples are left to fit on")
        return fit_analytes(given, True, recipes, seed, settings, rank_by=rank_by, borrowed=lent).models[0]

    in_network = network and "auto" in recipes and len(paired.stations) > 1
    stations, judged = holdout.hold_out(paired.stations, hold_out or (), zone, offset, fit_without_held)
    neighbours = Neighbours(stations if in_network else {})
    paired = replace(paired, stations=dict(stations))
    several = len(paired.stations) > 1
    outs, reports = files_by_station(out, list(paired.stations)), {}
    if report:
        reports = files_by_station(report, list(paired.stations))
    for site in paired.stations:
        _check_outputs(outs[site], reports.get(site), inputs)
    remarks = [*notes.lines(), *explain_unpaired(paired.unmatched)]
    print_notes(*remarks)
    if held := list(holdout.describe(judged)):
        print(*held, "", sep="\n")
        remarks += held
    failures = []
    with Workers(workers, scheduler) as pool:
        for site, gathered in paired.stations.items():
            if several:
                print(f"Station {site!r}", flush=True)
            print_notes(*gathered.explain_unpaired())
            try:
                with progress_bar() as progress:
                    calibrated = fit_analytes(
                        gathered,
                        bool(analyte),
                        recipes,
                        seed,
                        settings,
                        progress,
                        rank_by,
                        pool,
                        needed,
                        neighbours.lend(site, gathered),
                    )
                calibrated = with_predictors(calibrated, gathered, series.get(site), offset)
            except InputError as error:
                if not several:
                    raise
                failures.append(f"{site!r}: {error}")
                print(f"No model: {error}.")
            else:
                summary = _input_lines(gathered, reading, 0 if several else len(paired.unmatched))
                summary += _why_alone(calibrated.models) if in_network else []
                own = [*remarks, *gathered.explain_unpaired()]
                _write(calibrated, outs[site], reports.get(site), summary, own, rank_by, site)
            if several:
                print()
    if len(failures) == len(paired.stations):
        raise InputError(f"no station could be calibrated. {'; '.join(failures[:3])}")


def _why_alone(models: Sequence["Model"]) -> list[str]:
    alone = ", ".join(model.analyte for model in models if model.recipe == "auto" and not model.borrowing)
    line = (
        f"Nothing was borrowed for {alone}. A station with up to 200 samples borrows from those that have wavelengths "
        "in common with it, and the same units and compensation for turbidity."
    )
    return [line] if alone else []


def _only(stations: "Stations", analyte: str) -> "Stations":
    return {
        site: replace(
            one, samples={analyte: one.samples[analyte]} if analyte in one.samples else {}, unpaired=[]
        )
        for site, one in stations.items()
    }


def _write(
    calibrated: "Calibrated",
    out: Path,
    report: Path | None,
    summary: list[str],
    remarks: list[str],
    rank_by: str,
    site: str,
) -> None:
    """Save one station's models, print how good they are, and write their report."""
    from streamproc.calibration.model_file import save_models

    save_models(out, calibrated.models)
    summary = [*summary, *(f"Skipped: {why}." for why in calibrated.skipped)]
    print("\n".join(summary))
    for model in calibrated.models:
        if comparison := calibrated.comparisons.get(model.analyte):
            print("", *_ranking_lines(comparison, rank_by), sep="\n")
            remarks = [*remarks, *(f"{model.analyte}: {note}" for note in comparison.notes)]
        print("", *_model_lines(model), sep="\n")
    print(f"\nWrote {out}")
    if report:
        from streamproc.reports.calibration import write_calibration_report

        rankings = {name: comparison.ranking for name, comparison in calibrated.comparisons.items()}
        write_calibration_report(report, calibrated.models, [*summary, *remarks], rankings, site)
        print(f"Wrote {report}")


def _settings(assignments: list[str]) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments]
    for key, equals, _ in parts:
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {key!r}")
    return {key.strip(): value.replace(" ", "") for key, _, value in parts}


def _check_outputs(out: Path, report: Path | None, inputs: list[Path]) -> None:
    options.check_outputs(out, report, *inputs)
    for output in filter(None, (out, report)):
        options.require_file(output)


def _input_lines(gathered: "PairedSamples", reading: ReadOptions, unmatched: int) -> list[str]:
    spectra = next((samples.spectra for samples in gathered.samples.values()), gathered.example)
    if spectra and spectra.unit is AbsorbanceUnit.AU:
        unit = "AU, over a path of unknown length (--path-mm would give Abs/m)"
    elif reading.unit is None:
        unit = "Abs/m, assumed wherever a file names no unit (--unit and --path-mm say otherwise)"
    else:
        unit = "Abs/m" if reading.unit == "abs/m" else f"Abs/m, converted from {reading.unit}"
    paired = sum(map(len, gathered.samples.values()))
    faults = f", of which {gathered.faulty:,} left out for a probe fault" if gathered.faulty else ""
    return [
        f"Spectra: {gathered.spectra:,}{faults}.",
        f"Absorbance: {unit}.",
        f"Lab results: {paired:,} paired, {len(gathered.unpaired) + unmatched:,} unpaired.",
    ]


def _ranking_lines(comparison: "Comparison", rank_by: str) -> list[str]:
    rows = [["recipe", "MRE", "MAE", "RMSE", "R²", "bias", "worst", "seconds"]]
    for entry in comparison.ranking:
        errors = entry.errors
        sizes = map(format_number, (errors.mae, errors.rmse))
        others = (format_number(errors.bias, 2), format_number(errors.worst), f"{entry.seconds:.2f}")
        rows.append([entry.recipe, format_share(errors.mre, 1), *sizes, f"{errors.r2:z.4f}", *others])
    return [
        f"{comparison.best.analyte}: held-out errors on the same splits, ranked by {rank_by}",
        *(f"  {name:18}" + "".join(f" {cell:>8}" for cell in cells) for name, *cells in rows),
        *(f"  Note: {note}" for note in comparison.notes),
        f"  Kept: {comparison.best.recipe}",
    ]


def _range_lines(model: "Model") -> list[str]:
    from streamproc.calibration.validation import describe_accuracy

    assert model.validation
    within = f"within {describe_accuracy(model.accuracy, model.unit)}"
    applies = model.accuracy or model.is_concentration
    rows = [["lab values", "samples", "MAE", "MRE", "bias", within if applies else ""]]
    for one in model.validation.ranges or ():
        errors, span = one.errors, f"{format_number(one.lowest)} to {format_number(one.highest)}"
        sizes = format_number(errors.mae), format_share(errors.mre, 1), format_number(errors.bias, 2)
        rows.append([span, str(errors.count), *sizes, format_share(one.within) if applies else ""])
    return [
        (f"  {span:20}" + "".join(f" {cell:>8}" for cell in cells) + f"  {share}").rstrip()
        for span, *cells, share in rows
    ]


def _network_lines(model: "Model") -> list[str]:
    """A station with too few samples is described by the errors to expect at such a station."""
    assert model.validation
    errors = model.validation.errors
    return [
        f"It has {model.samples.describe_count()}, too few for a calibration, so it reads from the network",
        f"Held out at the network's stations: MAE {errors.mae:.3g}, RMSE {errors.rmse:.3g}, bias {errors.bias:+.2g}",
    ]


def _model_lines(model: "Model") -> list[str]:
    assert model.validation
    lines = _network_lines(model) if model.rests_on_network else _validation_lines(model)
    lines += [model.remarks] if model.remarks else []
    if model.sensors and not model.predictor:
        lines.append(f"It reads the spectrum alone: no clear gain came from {', '.join(model.sensors)}.")
    lines += [*(f"Note: {note}" for note in model.notes), model.validation.verdict]
    if not model.fit_for_use:
        lines.append("Every reading from this model will be flagged as suspect.")
    elif model.rests_on_network:
        lines.append(
            "Its readings are flagged until, in a service, the station's own lab results bear it out."
        )
    return [f"{model.analyte} ({model.id})", *(f"  {line}" for line in lines)]


def _validation_lines(model: "Model") -> list[str]:
    assert model.validation
    errors, values, wavelengths = model.validation.errors, model.fitted_values, model.grid.wavelengths
    relative = "" if errors.mre is None else f", MRE {errors.mre:.1%}"
    if errors.zero_references:
        relative += f" (without {errors.zero_references} zeros)"
    split = "interleaved folds" if model.samples.spectra.times is None else "blocks of time"
    in_unit = f" {model.unit}".rstrip()
    lines = [
        f"{len(values)} samples from {values.min():.4g} to {values.max():.4g}{in_unit}; "
        f"{len(wavelengths)} channels from {wavelengths[0]:g} to {wavelengths[-1]:g} nm",
        f"Held out by {split}: MAE {errors.mae:.3g}, RMSE {errors.rmse:.3g}, bias {errors.bias:+.2g}, "
        f"R² {errors.r2:.3f}{relative}",
        *_range_lines(model),
    ]
    if limit := model.detection_limit:
        untested = "; no sample is that low, so confirm it with blanks" * bool(limit < values.min())
        lines.append(f"Detection limit: about {format_number(limit, 2)}{in_unit}{untested}")
    if model.formula:
        per_metre = model.absorbance_unit is AbsorbanceUnit.PER_METRE
        unit = "Abs/m, which is 100 times AU in a 10 mm cell" if per_metre else "AU, over the samples' path"
        lines.append(f"Wavelengths: {', '.join(f'{nm:g}' for nm in wavelengths)} nm")
        lines += [f"Equation: {model.formula}", f"  with A in {unit}"]
    return lines
