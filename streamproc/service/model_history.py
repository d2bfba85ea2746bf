"""A station's model versions, each with the decision that brought it in."""

from dataclasses import dataclass

from streamproc.domain.errors import InputError
from streamproc.domain.records import Decision
from streamproc.service.store.ledger import StoreLedger
from streamproc.service.store.models import model_versions
from streamproc.station.summary import summarise


@dataclass(frozen=True, slots=True)
class ModelVersion:
    analyte: str
    version: int
    model: str
    samples: int
    active: bool
    pinned: bool
    decision: Decision | None  # the last one that put it in force


def model_history(ledger: StoreLedger, analyte: str | None = None) -> list[ModelVersion]:
    in_force = {summary.model: summary for summary in summarise(ledger).analytes}
    decisions = {decision.model: decision for decision in ledger.records(Decision)}
    return [
        ModelVersion(
            *kept,
            kept.model in in_force,
            kept.model in in_force and in_force[kept.model].pinned,
            decisions.get(kept.model),
        )
        for kept in model_versions(ledger.store, ledger.id)
        if analyte in (None, kept.analyte)
    ]


def find_version(ledger: StoreLedger, analyte: str, name: str | None) -> ModelVersion:
    """By its number or its id; with no name, the one in force."""
    history = model_history(ledger, analyte)
    for version in history:
        if version.active if name is None else name in (version.model, str(version.version)):
            return version
    what = f"version {name} of {analyte}" if history else f"model of {analyte}"
    raise InputError(f"this station has no {what}: see `streamproc models list`")
