"""Model versions. Successive models share nearly all their samples, so each sample's spectrum is kept once."""

import hashlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamproc.store.database import Store

if TYPE_CHECKING:
    from streamproc.calibration.model import Model


class Version(NamedTuple):
    analyte: str
    version: int
    model: str
    samples: int


def add_model(store: Store, station: int, model: "Model") -> None:
    from streamproc.calibration.model_file import split_model

    if store.value("SELECT 1 FROM models WHERE station = ? AND model = ?", station, model.id):
        return
    body, absorbance = split_model(model)
    rows = [row.tobytes() for row in absorbance.astype("<f4")]
    samples = np.array([keep_sample(store, row) for row in rows], dtype="<i8").tobytes()
    last = store.value(
        "SELECT max(version) FROM models WHERE station = ? AND analyte = ?", station, model.analyte
    )
    store.sql.execute(
        "INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, ?)",
        (station, model.analyte, (last or 0) + 1, model.id, absorbance.shape[1], samples, body),
    )


def keep_sample(store: Store, absorbance: bytes) -> int:
    digest = hashlib.blake2b(absorbance, digest_size=16).digest()
    known = store.value("SELECT id FROM sample_spectra WHERE digest = ?", digest)
    return int(
        known
        or store.value("INSERT INTO sample_spectra VALUES (NULL, ?, ?) RETURNING id", digest, absorbance)
    )


def find_model(store: Store, station: int, model_id: str) -> "Model":
    from streamproc.calibration.model_file import join_model

    query = "SELECT channels, samples, body FROM models WHERE station = ? AND model = ?"
    row = store.sql.execute(query, (station, model_id)).fetchone()
    if row is None:
        raise KeyError(model_id)
    channels, samples, body = row
    numbers = np.frombuffer(samples, "<i8").tolist()
    query = "SELECT id, absorbance FROM sample_spectra WHERE id IN (SELECT value FROM json_each(?))"
    kept = dict(store.sql.execute(query, (str(numbers),)))
    spectra = bytearray().join(kept[number] for number in numbers)
    return join_model(body, np.frombuffer(spectra, "<f4").reshape(len(numbers), channels))


def model_versions(store: Store, station: int) -> list[Version]:
    query = "SELECT analyte, version, model, length(samples) / 8 FROM models WHERE station = ? ORDER BY 1, 2"
    return [Version(*row) for row in store.sql.execute(query, (station,))]
