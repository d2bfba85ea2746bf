"""The files behind the paths that a user names, and the limits on their size."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from streamproc.domain.errors import InputError
from streamproc.formats.notes import Notes

MAX_WHOLE_BYTES = 100_000_000  # of a file that must be held whole; spectra in rows stream, at any size

Paths = Path | str | Iterable[Path | str]


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file on disk, or the bytes of an upload."""

    name: str
    content: Path | bytes
    in_folder: bool = False

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    def start(self, length: int) -> bytes:
        with self.open() as file:
            return file.read(length)

    def check_size(self) -> None:
        if self.size > MAX_WHOLE_BYTES:
            raise InputError(
                f"{self.name} has {self.size:,} bytes; the limit for such a file is {MAX_WHOLE_BYTES:,}. "
                "Split it, or save spectra in rows as UTF-8 text, which may have any size"
            )

    def whole(self) -> bytes:
        self.check_size()
        return self.start(self.size)


def list_sources(paths: Paths) -> list[InputFile]:
    """Return the named files, and all files in the named folders, except hidden ones and Office's lock files."""
    sources: list[InputFile] = []
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        if path.is_dir():
            if not (found := _files_in(path)):
                raise InputError(f"{path}: the folder holds no files")
            sources += [InputFile(str(file), file, in_folder=True) for file in found]
        elif path.is_file():
            sources.append(InputFile(str(path), path))
        elif path.exists():  # a pipe can be read only once
            with path.open("rb") as pipe:
                sources.append(InputFile(str(path), pipe.read(MAX_WHOLE_BYTES + 1)))
            sources[-1].check_size()
        else:
            raise InputError(f"{path}: there is no such file or folder")
    return sources


def nothing_found(wanted: str, sources: Sequence[InputFile], notes: Notes) -> InputError:
    where = sources[0].name if len(sources) == 1 else f"any of the {len(sources)} files"
    return InputError("; ".join([f"there are no {wanted} in {where}", *notes.lines()[:4]]))


def _files_in(top: Path) -> list[Path]:
    found = []
    for folder, folders, names in os.walk(top, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(path for path in found if path.is_file())


def _raise(error: OSError) -> None:
    raise error
