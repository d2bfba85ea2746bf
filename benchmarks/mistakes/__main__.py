"""python -m benchmarks.mistakes [FIELD_DATA] [--seeds A-B] [--only NAME,...] [--recipe auto] [--workers N]"""

import argparse
import sys
import traceback
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.mistakes.audit import Finding, audit_change, audit_clean, audit_mistake
from benchmarks.mistakes.catalogue import MISTAKES
from benchmarks.mistakes.inputs import river, simulator

BY_NAME = {mistake.name: mistake for mistake in MISTAKES}
CHANGES = {f"organic-change-x{size}": size for size in (1, 3)}
COLUMNS = ("extra wrong", "good", "spoilt but good", "more alarms", "spills", "undone")
LEGEND = """
Misses are in bold. Each mistake is compared with the same run without it.

- Extra wrong: readings that are good and over twofold off, for the worse analyte. The target is 1% at most.
- Good: the share of good readings with the mistake, and without it.
- Spoilt but good: of the frames that the mistake itself spoilt. The target is 10% at most.
- Spills: those alarmed, of those alarmed without the mistake. A clock may cost none.
- Undone: a person takes it back three weeks later. The next four weeks must have the models of the run that
  never had it, and 99% of its flags."""


def examine(recipe: str, case: tuple[Path | None, int, str]) -> Finding:
    """A crash is a miss, and must not cost the other rows."""
    field_data, seed, name = case
    try:
        return _audit(recipe, *case)
    except Exception as error:
        traceback.print_exc()
        finding = Finding(name, "river" if field_data else "simulator", seed)
        finding.note(COLUMNS[0], f"crashed: {error!r}", missed=True)
        return finding


def _audit(recipe: str, field_data: Path | None, seed: int, name: str) -> Finding:
    if name in CHANGES:
        return audit_change(simulator(seed, organic_change=CHANGES[name]), CHANGES[name], recipe)
    scenario = river(field_data, seed) if field_data else simulator(seed)
    return audit_clean(scenario, recipe) if name == "none" else audit_mistake(scenario, BY_NAME[name], recipe)


def print_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Print each mistake's row as soon as it is known, and then the runs without mistakes."""
    _print_header("mistake", "on", "seed", *COLUMNS)
    seen = []
    for one in findings:
        seen.append(one)
        if one.name in BY_NAME:
            _print_row(one.name, one.scenario, one.seed, *(one.cells.get(column, "") for column in COLUMNS))
    print(LEGEND)
    for name in dict.fromkeys(one.name for one in seen):
        if name in BY_NAME and (why := BY_NAME[name].unnoticeable):
            print(f"- `{name}` cannot be noticed while {why}. It is judged from the first right one.")
    if others := [one for one in seen if one.name not in BY_NAME]:
        print()
        _print_header("without mistakes", "on", "seed", "carbon", "nitrate")
        for one in others:
            _print_row(one.name, one.scenario, one.seed, *one.cells.values())
    return seen


def _print_header(*names: str) -> None:
    _print_row(*names)
    _print_row(*["---"] * len(names))


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main(arguments=()):
    parser = argparse.ArgumentParser(description="Make mistakes, and check that good readings stay right.")
    parser.add_argument("field_data", nargs="?", type=Path, help="the folder that holds river/")
    parser.add_argument("--seeds", type=seed_range, default="0", metavar="A-B")
    parser.add_argument(
        "--only", default="", metavar="NAME,...", help="names from the table, or parts of them"
    )
    parser.add_argument("--recipe", default="auto")
    parser.add_argument("--workers", type=int, default=1, metavar="N")
    options = parser.parse_args(arguments)
    known, parts = ["none", *CHANGES, *BY_NAME], options.only.split(",")
    if unknown := [part for part in parts if not any(part in name for name in known)]:
        parser.error(f"no mistake is called {unknown[0]}: choose from {', '.join(known)}")
    if not options.seeds:
        parser.error("--seeds must give the lower seed first")
    names = [name for name in known if any(part in name for part in parts)]
    cases = list(product([None], options.seeds, names))
    if options.field_data:
        cases += product([options.field_data], options.seeds, [name for name in names if name not in CHANGES])
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        findings = print_findings(pool.map(partial(examine, options.recipe), cases))
    if missed := sum(bool(one.misses) for one in findings):
        sys.exit(f"\nFAILED: {missed} of {len(findings)} rows miss a target")
    print(f"\nPASSED: all {len(findings)} rows meet their targets")


if __name__ == "__main__":
    main(sys.argv[1:])
