"""`streamproc backup`"""

from pathlib import Path
from typing import Annotated

import typer

from streamproc.cli.options import CONFIG_FILE, ConfigPath, open_config
from streamproc.store.backup import back_up
from streamproc.store.database import FILE_NAME


def command(
    target: Annotated[Path, typer.Argument(metavar="FILE", help="The copy to write.")],
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Copy the store, also while the service runs. To restore, put it in an empty state folder."""
    back_up(open_config(config_path).state_dir, target)
    print(
        f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB). "
        f"To restore it, name it {FILE_NAME} in an empty state folder."
    )
