"""Ours beside a peer, as a ratio against a target."""

from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    path: str
    against: str
    ours: float
    peer: float
    unit: str  # a rate ends in /s; of anything else, less is better
    target: float | None = None

    @property
    def ratio(self) -> float:
        """How many times better ours is."""
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def print_table(rows: Iterable[Row]) -> None:
    """As Markdown, each row as soon as it is measured."""
    print("| path | against | ours | peer | ratio | target |\n| --- | --- | --- | --- | --- | --- |")
    for row in rows:
        ours, peer = (
            f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" for figure in (row.ours, row.peer)
        )
        verdict = (
            "" if row.target is None else f"{round(row.target, 2):g}x" + ", MISSED" * (row.ratio < row.target)
        )
        ratio = f"{row.ratio:,.0f}" if row.ratio >= 100 else f"{row.ratio:.3g}"
        print(
            f"| {row.path} | {row.against} | {ours} {row.unit} | {peer} | {ratio}x | {verdict} |", flush=True
        )
