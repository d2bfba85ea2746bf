import numpy as np
import openpyxl
import pytest

from streamproc.domain.errors import InputError
from streamproc.formats.read_options import ReadOptions
from streamproc.planning.site_files import read_sites
from streamproc.planning.sites import Roles

ROLES = Roles(("people",), ("area",), ("cod",))
HEADER = ["district", "creek", "people", "area", "cod"]
ROWS = [["north", f"creek {n}", str(1000 * n + 250), f"{n}.5", str(20 - n)] for n in range(1, 8)]
CLEAN = "\n".join(map(",".join, [HEADER, *ROWS])) + "\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, roles=ROLES, encoding="utf-8", **options):
        (tmp_path / "sites.csv").write_bytes(text.encode(encoding))
        return read_sites(tmp_path / "sites.csv", roles, options=ReadOptions(**options))

    return write_and_read


def assert_clean(sites):
    assert sites.names == tuple(f"creek {n}" for n in range(1, 8))
    assert sites.inputs.tolist() == [[1000 * n + 250, n + 0.5] for n in range(1, 8)]
    assert sites.outputs.tolist() == [[20 - n] for n in range(1, 8)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n"),
        "Survey of people and area,,,,\n,,,,\n" + CLEAN,
        CLEAN.replace("people,area,cod", "People,AREA (km2),COD [mg/L]"),
        CLEAN.replace("cod\n", "cod\n,,persons,km2,mg/L\n"),
        CLEAN.replace("1250", '"1,250"'),
        CLEAN + ",Total,29750,31.5,112\nSource: a survey\n",
        CLEAN + "north,unsampled,1,2,-9999\n",
        CLEAN.replace("north,creek 4", ",".join(HEADER).upper() + "\nnorth,creek 4"),
        "site,flow,people,area,cod\n" + "".join(f"{row[1]},average,{','.join(row[2:])}\n" for row in ROWS),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert_clean(read(text))


def test_chinese_headers_in_excels_encoding(read):
    text = (
        CLEAN.replace("creek,people,area,cod", "河涌名称,人口当量,集雨面积（km2）,高锰酸盐指数")
        + "合计,,1,2,3\n"
    )
    assert_clean(read(text, Roles(("人口当量",), ("集雨面积",), ("高锰酸盐指数",)), "gb18030"))


def test_the_sheet_that_has_the_columns_is_found_and_two_such_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("2025")
    for row in [HEADER, *([*row[:2], *map(float, row[2:])] for row in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "sites.xlsx")
    assert_clean(read_sites(tmp_path / "sites.xlsx", ROLES))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "sites.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read_sites(tmp_path / "sites.xlsx", ROLES)


def test_an_incomplete_site_is_left_out_with_a_note(read):
    sites = read(CLEAN.replace("3.5", "n/a"))
    assert "creek 3" not in sites.names
    assert "no value for 'area'" in sites.notes[0]
    assert "line 4" in sites.notes[0]


def test_rows_can_be_chosen_by_a_column(read):
    assert_clean(read(CLEAN + "south,other,1,2,3\n", where=("district=north",)))


def test_rows_with_one_name_are_one_site(read):
    groups = read(CLEAN + "north,creek 2,1,2,3\n").groups
    assert groups[1] == groups[-1]
    assert np.unique(groups).size == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "district,creek,area,people,cod\nsouth,other,1,2,3\n", "line 9 is a second header"),
        (CLEAN.replace("3.5", "<0.5"), r"line 4, 'area': '<0.5' is not a number"),
        (CLEAN.replace("area", "size"), "no column 'area'; it has .*'size'"),
        (CLEAN.replace("district", "cod (2020)").replace("cod\n", "cod (2025)\n"), "'cod' could be any of"),
        (CLEAN.replace("district", "cod"), "'cod' could be any of"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_one_column_cannot_be_input_and_output_under_two_spellings(read):
    with pytest.raises(InputError, match="named twice"):
        read(CLEAN, Roles(("COD",), to_lower=("cod",)))
