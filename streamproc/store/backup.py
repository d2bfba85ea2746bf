"""Copying the store while it is in use."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from streamproc.domain.errors import InputError
from streamproc.store.database import Store


def back_up(state_dir: Path, target: Path) -> None:
    """Write one checked, self-contained file that holds the store as of one commit."""
    if target.exists():
        raise InputError(f"{target} is there already; a backup never replaces a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    with Store(state_dir) as store, tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        draft.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(draft)) as copy:
                store.sql.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                (result,) = copy.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            result = str(error)
        if result != "ok":
            raise OSError(f"the backup of {store.path} failed: {result}")
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.rename(target)
