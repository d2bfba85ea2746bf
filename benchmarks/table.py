"""Ours beside a peer, as a ratio against a target."""

from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    path: str
    against: str
    ours: float
    peer: float | None  # None where no other program does the same work
    unit: str  # a rate ends in /s; of anything else, less is better
    target: float | None = None

    @property
    def ratio(self) -> float:
        """How many times better ours is."""
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def _rounded(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def print_table(rows: Iterable[Row]) -> None:
    """Print each row as Markdown as soon as it is measured."""
    print("| path | against | ours | peer | ratio | target |\n| --- | --- | --- | --- | --- | --- |")
    for row in rows:
        if row.peer is None:
            print(f"| {row.path} | | {_rounded(row.ours)} {row.unit} | | | |", flush=True)
            continue
        ours, peer, ratio = map(_rounded, (row.ours, row.peer, row.ratio))
        verdict = (
            "" if row.target is None else f"{round(row.target, 2):g}x" + ", MISSED" * (row.ratio < row.target)
        )
        print(
            f"| {row.path} | {row.against} | {ours} {row.unit} | {peer} | {ratio}x | {verdict} |", flush=True
        )
