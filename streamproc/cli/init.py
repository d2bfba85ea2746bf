"""`streamproc init`"""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from streamproc.cli.options import CONFIG_FILE
from streamproc.domain.errors import InputError


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
) -> None:
    """Write a commented streamproc.toml."""
    path = folder / CONFIG_FILE
    write_template("streamproc.service", path)
    print(f"Wrote {path}. Start the service with: streamproc run --config {path}")


def write_template(package: str, path: Path) -> None:
    """Copy the package's file of that name."""
    if path.exists():
        raise InputError(f"{path} is there already, and was left as it is")
    if path.parent.is_file():
        raise InputError(f"{path.parent} is a file: name the folder to write {path.name} in")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)  # passwords may be put in it
    path.write_bytes((files(package) / path.name).read_bytes())
