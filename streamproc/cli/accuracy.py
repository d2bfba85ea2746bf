"""The `--accuracy` option, which `calibrate`, `backtest` and `score` share."""

from typing import Annotated

from streamproc.cli.options import option
from streamproc.domain.errors import InputError

Accuracies = Annotated[
    list[str] | None,
    option(
        "ANALYTE=ERROR", "The accuracy that you need, as in cod=15%, cod=2 or 'cod=15% or 2'. May repeat."
    ),
]


def by_analyte(assignments: list[str] | None) -> dict[str, str]:
    parts = [assignment.rpartition("=") for assignment in assignments or ()]
    for analyte, _, text in parts:
        if not analyte.strip():
            raise InputError(f"--accuracy takes ANALYTE=ERROR, as in cod=15%, not {text!r}")
    return {analyte.strip(): text for analyte, _, text in parts}
