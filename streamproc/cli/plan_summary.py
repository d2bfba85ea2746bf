"""A catchment plan in the terminal: the skill first, then what rests on it."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from streamproc.cli.terminal import plain
from streamproc.domain.numbers import format_number, format_share
from streamproc.planning.plan import Plan
from streamproc.planning.verdict import Support

POINTS_SHOWN = 7
_COLOURS = {Support.FIRM: "green", Support.WEAK: "yellow", Support.NONE: "red"}


def print_plan(plan: Plan, to_stderr: bool = False) -> None:
    console = Console(stderr=to_stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1_000  # a pipe gets whole lines
    sites, roles, front = plan.sites, plan.sites.roles, plan.front
    basis = "on the controllable inputs alone" if plan.site is None else f"for {plan.site}"
    console.print(plain(f"Plan {basis}, from {len(sites)} rows of {sites.source}."))
    if sites.synthetic:
        console.print("SYNTHETIC DATA: these sites are invented.", style="yellow")

    _print_table(
        console,
        "Cross-validated skill (R²: 1 is perfect, 0 is the mean)",
        ["output", "model on", "used for", "R²", "90% range", "R", "RMSE"],
        (
            [
                skill.output,
                fit.basis,
                use,
                f"{skill.r_squared:z.2f}",
                "{:z.2f} to {:z.2f}".format(*skill.r_squared_range),
                f"{skill.r:z.2f}",
                format_number(skill.rmse),
            ]
            for fit, use in plan.fits.items()
            for skill in fit.skills
        ),
        words=3,
    )
    console.print(f"\n{plan.verdict.headline}", style=f"bold {_COLOURS[plan.verdict.support]}")
    for reason in plan.verdict.reasons:
        console.print(f"- {reason}")

    _print_table(
        console,
        "Sources, with the predicted change of each output",
        ["source", "measure", *roles.outputs, "gain", "ranks first"],
        (
            [
                source.name,
                f"{'cut' if source.cut else 'raise'} to {format_number(source.target)}",
                *map(format_number, source.changes),
                format_share(source.gain),
                format_share(source.first_share),
            ]
            for source in plan.sources
        ),
    )
    shown = np.unique(np.linspace(0, len(front) - 1, POINTS_SHOWN).round().astype(int))
    _print_table(
        console,
        f"Pareto front, {shown.size} of {len(front)} points" if len(front) > 1 else "Best for every output",
        [*roles.controllable, *roles.outputs],
        (list(map(format_number, [*front.inputs[row], *front.outputs[row]])) for row in shown),
        words=0,
    )
    for quadratic in front.quadratics:
        console.print(f"{quadratic.output} (y) against {roles.outputs[0]} (x): {quadratic}")


def _print_table(
    console: Console, title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], words: int = 2
) -> None:
    """The first `words` columns hold text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, header in enumerate(headers):
        table.add_column(header, justify="left" if place < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table)
