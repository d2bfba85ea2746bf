"""An exclusive lock on a store's or a spool's folder. The system releases it when its holder dies."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def try_lock(folder: Path) -> BinaryIO | None:
    """An open file that holds the lock until it is closed, or None if another process has it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    holder = (folder / "lock").open("ab")
    try:
        fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        holder.close()
        return None
    return holder
