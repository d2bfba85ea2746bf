"""`streamproc models`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.cli import options
from streamproc.cli.options import CONFIG_FILE, AnyStation, AsJson, ConfigPath, StationId
from streamproc.cli.terminal import plain, print_json, print_rows, print_skipped
from streamproc.domain.analytes import standardise
from streamproc.domain.errors import InputError
from streamproc.domain.records import Decision, DecisionKind
from streamproc.service.admin.listings import ModelRow, decision_row, model_rows

if TYPE_CHECKING:
    from streamproc.service.admin.commands import Action, ModelChange

command = typer.Typer(help="See and steer a station's models, running or stopped.", no_args_is_help=True)

Analyte = Annotated[
    str, typer.Option("--analyte", "-a", callback=lambda name: standardise(name, "")[0], help="Such as cod.")
]
Version = Annotated[str | None, typer.Argument(help="A version number or model id from `models list`.")]


@command.command("list")
def list_(station: AnyStation = None, as_json: AsJson = False, config_path: ConfigPath = CONFIG_FILE) -> None:
    """List every model version, why it took over, and whether its lab results were changed since."""
    from streamproc.service.admin.model_history import model_history
    from streamproc.store.history import StoredHistory

    config, rows = options.open_config(config_path), list[ModelRow]()
    with options.open_store(config_path) as store:
        for row in store.chosen_stations(station):
            history = StoredHistory(store, row.name)
            rows += model_rows(config, history, model_history(history))
    print_rows(rows, as_json, "No models yet.")


@command.command()
def show(
    station: StationId,
    analyte: Analyte,
    version: Version = None,
    out: Annotated[Path | None, typer.Option(help="Also save it as a model file.")] = None,
    as_json: AsJson = False,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Show one model, by default the one in force, and the decisions about its analyte."""
    from streamproc.calibration.model_file import save_models
    from streamproc.service.admin.model_history import find_version
    from streamproc.store.history import StoredHistory

    with options.open_store(config_path) as store:
        history = StoredHistory(store, station)
        kept = find_version(history, analyte, version)
        model = history.model(kept.model)
        decisions = [
            decision_row(decision)
            for decision in history.records(Decision)
            if decision.analyte in (analyte, "")
            and (decision.kind is not DecisionKind.REFITTED or decision.model == model.id)
        ]
    facts = {
        "model": model.id,
        "version": kept.version,
        "analyte": model.analyte,
        "unit": model.unit,
        "active": kept.active,
        "pinned": kept.pinned,
        "recipe": model.recipe,
        "samples": len(model.samples),
        "band": f"{model.grid.wavelengths[0]:g} to {model.grid.wavelengths[-1]:g} nm",
        "validation": model.validation.verdict if model.validation else "none: a bare equation",
    }
    if borrowing := model.borrowing:
        facts["network"] = borrowing.describe(model.unit)
    if predictor := model.predictor:
        facts["sensor"] = predictor.describe(model.unit)
    if model.findings:
        facts["findings"] = model.findings
    if out:
        save_models(out, [model])
    if as_json:
        figures = borrowing and {
            name: getattr(borrowing, name) for name in ("stations", "share", "error", "error_alone")
        }
        more = {
            "borrowing": figures,
            "predictor": predictor
            and {name: getattr(predictor, name) for name in ("sensor", "error", "error_without")},
            "settings": model.settings,
            "chosen": model.chosen,
            "decisions": decisions,
        }
        print_json(facts | more)
    else:
        print("\n".join(f"{name:11}{plain(str(fact))}" for name, fact in facts.items()), end="\n\n")
        print_rows(decisions)


@command.command()
def install(
    path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    station: StationId,
    analyte: Annotated[
        list[str] | None, typer.Option("--analyte", "-a", help="Only these. May repeat.")
    ] = None,
    provisional: Annotated[
        bool,
        typer.Option("--provisional", help="It is from elsewhere: use it, corrected and flagged, for now."),
    ] = False,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Put the models of a file in force."""
    from streamproc.service.admin.commands import InstallModels

    analytes = [standardise(name, "")[0] for name in analyte or ()]
    _submit(config_path, InstallModels(station, str(path.resolve()), analytes, provisional))


@command.command()
def uv254(
    station: StationId,
    analyte: Analyte,
    slope: Annotated[float, typer.Option(help="Concentration per Abs/m at 254 nm.")],
    error: Annotated[float, typer.Option(help="How far off it may be: half the 90% interval.")],
    intercept: Annotated[float, typer.Option(help="Concentration at no absorbance.")] = 0.0,
    unit: Annotated[str, typer.Option(help="Of the concentrations.")] = "mg/L",
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Start a station on a UV254 equation. It is provisional until the station has calibrated itself."""
    from streamproc.service.admin.commands import InstallUv254

    name, kept_in, factor = standardise(analyte, unit)
    equation = InstallUv254(station, name, kept_in, slope * factor, intercept * factor, error * factor)
    _submit(config_path, equation)


@command.command()
def pin(
    station: StationId, analyte: Analyte, version: Version = None, config_path: ConfigPath = CONFIG_FILE
) -> None:
    """Hold a model in force, by default the present one: no refit or re-tune replaces it."""
    _act_on_model(config_path, station, analyte, "pin", version)


@command.command()
def unpin(station: StationId, analyte: Analyte, config_path: ConfigPath = CONFIG_FILE) -> None:
    """Let the station update its model again."""
    _act_on_model(config_path, station, analyte, "unpin")


@command.command()
def rollback(
    station: StationId, analyte: Analyte, version: Version = None, config_path: ConfigPath = CONFIG_FILE
) -> None:
    """Go back to an earlier model."""
    _act_on_model(config_path, station, analyte, "rollback", version)


@command.command()
def retune(
    station: AnyStation = None,
    analyte: Annotated[
        str | None, typer.Option("--analyte", "-a", help="Only this one, such as cod.")
    ] = None,
    every: options.EveryStation = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Run the swarm now. Its model takes over only if it beats the present one."""
    options.check_choice(station, every)
    analyte = analyte and standardise(analyte, "")[0]
    if station and analyte and not (workers or scheduler):
        _act_on_model(config_path, station, analyte, "retune")
        return
    from streamproc.runtime.workers import Workers
    from streamproc.service.admin.retuning import retune_stations

    config, followed = options.open_config(config_path), False
    with Workers(workers, scheduler) as pool:
        for name, decision in retune_stations(config, station, analyte, pool, print_skipped):
            print(plain(f"{name}  {decision.analyte}  {decision.kind}: {decision.evidence}"), flush=True)
            followed = True
    if not followed:
        raise InputError("no model could be re-tuned")


def _act_on_model(
    config_path: Path, station: str, analyte: str, action: "Action", version: str | None = None
) -> None:
    from streamproc.service.admin.commands import ModelAction

    _submit(config_path, ModelAction(station, analyte, action, version))


def _submit(config_path: Path, change: "ModelChange") -> None:
    """Have it carried out, and print the decisions that followed."""
    from streamproc.service.admin.submit import change_model

    followed = change_model(options.open_config(config_path), change)
    print_rows(map(decision_row, followed), empty="Nothing changed.")
