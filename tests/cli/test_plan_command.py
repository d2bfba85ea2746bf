import csv
import re
import sys
from pathlib import Path

import pytest

from streamproc.planning.site_files import EXAMPLE

QUICK = ("--folds", 4, "--grid-steps", 5, "--population", 20, "--generations", 20)
COLUMNS = ("--control", "population_equivalent", "--fixed", "catchment_km2", "--lower", "cod_mn")


def test_the_example_is_marked_as_synthetic_everywhere_and_shows_its_skill_first(cli, tmp_path):
    done = cli("plan", "--example", "--out", tmp_path / "front.csv", "--report", tmp_path / "r.html", *QUICK)
    assert done.code == 0
    assert done.out.index("SYNTHETIC") < done.out.index("skill") < done.out.index("cut population_equivalent")
    assert "SYNTHETIC" in EXAMPLE.read_text().splitlines()[0]
    assert "These data are invented" in (tmp_path / "r.html").read_text(encoding="utf-8")
    rows = list(csv.DictReader((tmp_path / "front.csv").read_text().splitlines()))
    assert len(rows) > 3
    assert all("synthetic" in row["caution"] for row in rows)
    for output in ("cod_mn", "dissolved_oxygen"):
        values = [float(row[output]) for row in rows]
        assert values == sorted(values)


def test_the_python_example_in_the_docs_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "plan.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
    assert "cut population_equivalent first" in capsys.readouterr().out


def test_names_are_neither_formulas_nor_terminal_markup(cli, tmp_path):
    text = EXAMPLE.read_text().replace("Synthetic ", "=[/red]\x1b").replace("cod_mn", "@[bold]cod")
    (tmp_path / "sites.csv").write_text(text)
    columns = (*COLUMNS[:-1], "@[bold]cod", "--site", "=[/red] 07")
    done = cli("plan", tmp_path / "sites.csv", *columns, "--out", "-", *QUICK)
    header, row = csv.reader(done.out.splitlines())
    assert (header[1], row[2][:8]) == ("'@[bold]cod", "'=[/red]")
    assert "for =[/red] 07" in done.err
    assert "@[bold]cod" in done.err
    assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "a table of sites or --example"),
        ((EXAMPLE,), "--control"),
        ((EXAMPLE, *COLUMNS[:2]), "--lower or --raise"),
        (("nowhere.csv", *COLUMNS), "no such file"),
        (("--example", "--site", "Atlantis"), "no site 'Atlantis'"),
        (("--example", "--crossover", 2), "--crossover must be from 0 to 1"),
        (("--example", "--variance", "nan"), "--variance must be"),
        (("--example", "--out", "same", "--report", "same"), "its own file"),
    ],
)
def test_bad_usage_gets_one_message(cli, arguments, message):
    done = cli("plan", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_the_table_is_never_overwritten(cli, tmp_path):
    table = tmp_path / "sites.csv"
    table.write_bytes(EXAMPLE.read_bytes())
    assert cli("plan", table, *COLUMNS, "--out", table).code == 2
    assert table.read_bytes() == EXAMPLE.read_bytes()


def test_a_missing_extra_names_itself(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymoo", None)
    done = cli("plan", "--example")
    assert done.code == 2
    assert ".[plan]" in done.err
