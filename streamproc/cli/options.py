"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from streamproc.domain.errors import InputError
from streamproc.formats.read_options import ReadOptions

SpectraPaths = Annotated[
    list[Path], typer.Option("--spectra", metavar="PATH", help="A file or folder of spectra. May repeat.")
]
LabPaths = Annotated[
    list[Path], typer.Option("--labs", metavar="PATH", help="A lab sheet, or a folder of them. May repeat.")
]

_Command = Callable[..., None]
_READING: dict[str, tuple[Any, str, str]] = {
    "tz": (str, "ZONE", "Zone of times that state none: Europe/Paris, UTC or +08:00."),
    "unit": (str, "UNIT", "What spectra are in: abs/m (the default), abs/cm, au, %T, or T for 0 to 1."),
    "path_mm": (float, "MM", "Optical path, which turns AU and transmittance into Abs/m."),
    "date_order": (str, "ORDER", "dmy, mdy or ymd, where the file does not settle it."),
    "time_of_day": (str, "HH:MM", "Time of day for dates that have none."),
    "sample_time": (str, "PATTERN", "The time inside sample names, such as %Y%m%d_%H%M."),
    "column": (list[str], "MEANING=HEADER", "What a column holds: time=Taken, 'cod (mg/L)=CSB'. May repeat."),
    "where": (list[str], "HEADER=VALUE", "Take only these rows: valve=3, or 224=3 by position. May repeat."),
    "site": (str, "NAME", "The station to take from a table of several, or 'all'."),
    "sheet": (str, "NAME", "The sheet to take from a workbook."),
    "decimal": (str, "MARK", "The decimal mark, where the file does not settle it."),
    "encoding": (str, "NAME", "The text encoding, if it is detected wrongly."),
}


def reads_files(command: _Command) -> _Command:
    """Give a command the reading options. They reach it as its parameter `options: ReadOptions`."""
    return _with_options(command, list(_READING))


def reads_lab_sheets(command: _Command) -> _Command:
    """As `reads_files`, less the options that concern spectra only."""
    return _with_options(command, [name for name in _READING if name not in ("unit", "path_mm")])


def _with_options(command: _Command, names: list[str]) -> _Command:
    @wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {name: value for name in names if (value := arguments.pop(name)) is not None}
        command(**arguments, options=ReadOptions(**given))

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "options"]
    for name in names:
        kind, metavar, text = _READING[name]
        flag = "--" + name.replace("_", "-")
        option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading files")
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    """Stop a command whose output would replace one of its inputs."""
    if output is not None and output.exists():
        for path in inputs:
            if path.is_file() and output.samefile(path):
                raise InputError(f"{output} is also an input: write to another file")
            if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{output} is in the input folder {path}: write to another folder")
