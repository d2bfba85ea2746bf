"""The spool on disk: one SQLite file."""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.formats.wire import Frame

FILE_NAME = "spool.sqlite"
VERSION = 1
_APPLICATION_ID = 0x53504757  # "SPGW"
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE grids (id INTEGER PRIMARY KEY, wavelengths BLOB NOT NULL UNIQUE);  -- float64 nm
    CREATE TABLE waiting (
        id INTEGER PRIMARY KEY,  -- in order of arrival
        time INTEGER NOT NULL,
        grid INTEGER NOT NULL,
        absorbance BLOB NOT NULL,  -- float32 Abs/m
        status TEXT NOT NULL,
        serial TEXT NOT NULL
    );
    CREATE TABLE refused (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time INTEGER NOT NULL,
        grid INTEGER NOT NULL,
        absorbance BLOB NOT NULL,
        status TEXT NOT NULL,
        serial TEXT NOT NULL,
        reason TEXT NOT NULL
    );
    CREATE INDEX refused_by_time ON refused (time);
    CREATE TABLE marks (name BLOB PRIMARY KEY, content BLOB NOT NULL);  -- how far the source has got
    CREATE TABLE totals (stored INTEGER NOT NULL);
    INSERT INTO totals VALUES (0);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {VERSION};
    COMMIT
"""


class Counts(NamedTuple):
    stored: int
    waiting: int
    oldest_waiting: int | None


class SpoolFile:
    def __init__(self, folder: Path, create: bool = False) -> None:
        self.path = folder / FILE_NAME
        if not create and not self.path.exists():
            raise InputError(f"{self.path}: there is no spool yet; `streamproc gateway` makes it")
        try:
            self._sql = sqlite3.connect(self.path, check_same_thread=False)
            self._prepare()
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from None

    def _prepare(self) -> None:
        version, application = self._number("PRAGMA user_version"), self._number("PRAGMA application_id")
        blank = not self._number("SELECT count(*) FROM sqlite_schema")
        if not blank and application != _APPLICATION_ID:
            raise InputError(f"{self.path}: this is not a gateway's spool")
        if version > VERSION:
            raise InputError(f"{self.path}: the spool has format {version}, from a newer streamproc. Upgrade")
        # Unlike a write-ahead log, a journal that stays in place needs no free space to be opened or reused.
        self._sql.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1048576;"
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF"
        )
        if blank:
            self._sql.executescript(_SCHEMA)

    def _unusable(self, error: sqlite3.DatabaseError) -> InputError:
        advice = "check the disk and the folder's permissions"
        if not isinstance(error, sqlite3.OperationalError):
            advice = "it is damaged: move its folder away, and the gateway starts a new one"
        return InputError(f"{self.path}: cannot use the spool ({error}); {advice}")

    def _number(self, query: str, *parameters: object) -> int:
        return int(self._sql.execute(query, parameters).fetchone()[0])

    def last_id(self) -> int:
        return self._number("SELECT coalesce(max(id), 0) FROM waiting")

    def counts(self) -> Counts:
        query = "SELECT (SELECT stored FROM totals), count(*), min(time) FROM waiting"
        return Counts(*self._sql.execute(query).fetchone())

    def marks(self) -> dict[bytes, bytes]:
        return dict(self._sql.execute("SELECT name, content FROM marks"))

    def waiting(self, limit: int, after: int, without: Iterable[int]) -> dict[int, Frame]:
        """Return the waiting frames by id, in order of arrival."""
        choice = "waiting WHERE id > ? AND id NOT IN (SELECT value FROM json_each(?))"
        return self._frames(choice, after, _json_list(without), limit=limit)

    def refused(self, limit: int) -> dict[int, Frame]:
        return self._frames("refused", limit=limit)

    def _frames(self, choice: str, *parameters: object, limit: int) -> dict[int, Frame]:
        query = f"SELECT id, time, grid, absorbance, status, serial FROM {choice} ORDER BY id LIMIT ?"
        rows = self._sql.execute(query, (*parameters, limit)).fetchall()
        grids = {grid: self._grid(grid) for grid in {grid for _, _, grid, _, _, _ in rows}}
        return {
            number: Frame(time, grids[grid], absorbance, status, serial)
            for number, time, grid, absorbance, status, serial in rows
        }

    def commit(
        self, frames: Mapping[int, Frame], marks: Mapping[bytes, bytes | None], outcomes: Mapping[int, str]
    ) -> None:
        """Write everything in one transaction. An outcome is the reason for a refusal, or "" for a stored frame."""
        with self._sql as sql:
            grids = {key: self._grid_id(key) for key in {frame.grid.key for frame in frames.values()}}
            sql.executemany(
                "INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?)",
                (
                    (number, frame.time, grids[frame.grid.key], frame.absorbance, frame.status, frame.serial)
                    for number, frame in frames.items()
                ),
            )
            sql.executemany(
                "INSERT INTO refused SELECT NULL, time, grid, absorbance, status, serial, ? FROM waiting AS new "
                "WHERE id = ? AND NOT EXISTS "
                "(SELECT 1 FROM refused WHERE time = new.time AND absorbance = new.absorbance)",
                ((reason, number) for number, reason in outcomes.items() if reason),
            )
            sql.execute(
                "DELETE FROM waiting WHERE id IN (SELECT value FROM json_each(?))", (_json_list(outcomes),)
            )
            if stored := sum(not reason for reason in outcomes.values()):
                sql.execute("UPDATE totals SET stored = stored + ?", (stored,))
            for name, content in marks.items():
                if content is None:
                    sql.execute("DELETE FROM marks WHERE name = ?", (name,))
                else:
                    sql.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, content))

    def _grid_id(self, key: bytes) -> int:
        self._sql.execute("INSERT OR IGNORE INTO grids VALUES (NULL, ?)", (key,))
        return self._number("SELECT id FROM grids WHERE wavelengths = ?", key)

    def _grid(self, number: int) -> Grid:
        (key,) = self._sql.execute("SELECT wavelengths FROM grids WHERE id = ?", (number,)).fetchone()
        return Grid.shared(key)

    def refusals(self) -> dict[str, int]:
        return dict(self._sql.execute("SELECT reason, count(*) FROM refused GROUP BY reason"))

    def forget_refused(self, last: int) -> None:
        with self._sql as sql:
            sql.execute("DELETE FROM refused WHERE id <= ?", (last,))

    def __enter__(self) -> "SpoolFile":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sql.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise self._unusable(error) from None


def _json_list(numbers: Iterable[int]) -> str:
    """Pack many ids into one parameter, so that a batch takes one statement."""
    return msgspec.json.encode(list(numbers)).decode()
