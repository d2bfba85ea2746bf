"""The model file: a versioned zip of JSON and arrays. See docs/model-file.md."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from streamproc.calibration.encoding import decode, encode
from streamproc.calibration.model import Model
from streamproc.domain.arrays import Absorbance
from streamproc.domain.errors import InputError
from streamproc.formats.writers.output import replacing

FORMAT = "streamproc-model"
VERSION = 2
_TEXT, _ARRAYS = "model.json", "arrays.bin"
MAX_BYTES = {_TEXT: 16 * 2**20, _ARRAYS: 512 * 2**20}
MAX_MODELS = 256
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    ValueError,
    KeyError,
    EOFError,
    RuntimeError,
    OSError,
)


@dataclass(frozen=True)
class _Header:
    format: str
    version: int


@dataclass(frozen=True)
class _Contents(_Header):
    models: tuple[Model, ...]


def save_models(path: str | Path, models: Iterable[Model]) -> None:
    """Write one model for each analyte. The same models always give the same bytes."""
    content = _pack(tuple(models))
    with replacing(path) as file:
        file.write(content)


def load_models(path: str | Path) -> tuple[Model, ...]:
    with Path(path).open("rb") as file:
        return read_models(file, str(path))


def split_model(model: Model) -> tuple[bytes, Absorbance]:
    """Encode a model and its samples' spectra apart, so that versions of the model can share the spectra."""
    absorbance = model.samples.spectra.absorbance
    return _pack((model,), absorbance), absorbance


def join_model(body: bytes, absorbance: Absorbance) -> Model:
    return read_models(io.BytesIO(body), "a stored model", np.asarray(absorbance, np.float32))[0]


def read_models(file: BinaryIO, name: str, apart: Absorbance | None = None) -> tuple[Model, ...]:
    """Read the models in an open file. Error messages call the file `name`."""
    try:
        with zipfile.ZipFile(file) as archive:
            text = _unpack(archive, _TEXT)
            header = msgspec.json.decode(text, type=_Header)
            if header.format != FORMAT:
                raise ValueError(f"its format is {header.format[:40]!r}")
            if header.version <= VERSION:
                models = decode(text, _unpack(archive, _ARRAYS), _Contents, apart).models
                _check_analytes(models)
                return models
    except _DAMAGE as error:
        raise InputError(
            f"{name} is not a model file, or is damaged ({error}): give one that `calibrate` wrote"
        ) from None
    raise InputError(
        f"{name} has version {header.version} of the model format, and this streamproc reads up to "
        f"version {VERSION}: upgrade streamproc"
    )


def _check_analytes(models: tuple[Model, ...]) -> None:
    if not 1 <= len(models) <= MAX_MODELS or len({model.analyte for model in models}) < len(models):
        raise InputError(f"a model file holds one model for each of 1 to {MAX_MODELS} analytes")


def _pack(models: tuple[Model, ...], apart: Absorbance | None = None) -> bytes:
    _check_analytes(models)
    packed = io.BytesIO()
    # Not compressed: the numbers hardly shrink, and the bytes would depend on zlib's version.
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in zip(MAX_BYTES, encode(_Contents(FORMAT, VERSION, models), apart), strict=True):
            if len(content) > MAX_BYTES[name]:
                raise InputError(f"the models are over {MAX_BYTES[name] >> 20} MB: save fewer to a file")
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content)
    return packed.getvalue()


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    if entry.file_size > MAX_BYTES[name]:
        raise ValueError(f"{name} unpacks to over {MAX_BYTES[name] >> 20} MB")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in a way whose size cannot be bounded")
    with archive.open(entry) as member:
        return member.read(entry.file_size)
