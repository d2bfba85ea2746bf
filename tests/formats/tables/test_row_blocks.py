import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.formats.input_files import InputFile
from streamproc.formats.notes import OtherKind
from streamproc.formats.tables import row_blocks
from streamproc.formats.tables.numerals import is_missing, to_number
from streamproc.formats.tables.row_blocks import block_of_rows, block_of_text
from streamproc.formats.tables.table import TableRow
from streamproc.formats.tables.text_tables import LineStart, TextBlock, TextTable

DECIMALS = st.builds("{:.{}f}".format, st.floats(-99_999, 99_999), st.integers(0, 8))
CELLS = DECIMALS | st.floats(allow_infinity=False).map(repr) | st.text("0159.-+e x:/[]", max_size=10)
ODD = [
    "",
    " ",
    "NA",
    "nan",
    "-nan",
    "nan(1)",
    "inf",
    "1e999",
    "1e0001",
    "-0",
    " 2.5 ",
    "+3",
    "−4.5",
    "1" * 70,
]


def in_bulk(rows, columns, mark):
    """Through pyarrow, however few the cells are."""
    with patch.object(row_blocks, "_FEW_CELLS", 0):
        return block_of_rows(rows).numbers(np.array(columns), mark)


@settings(max_examples=150, deadline=None)
@given(st.lists(CELLS, min_size=1), st.sampled_from(".,"))
def test_bulk_parsing_agrees_with_parsing_each_cell(cells, mark):
    cells = [cell.replace(".", mark) for cell in cells]
    values, _ = in_bulk([TableRow(1, cells)], range(len(cells)), mark)
    expected = np.array([to_number(cell.strip(), mark) for cell in cells], dtype=float)
    np.testing.assert_array_equal(values[0], expected)


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.lists(DECIMALS | st.sampled_from(ODD), min_size=1, max_size=6), min_size=1, max_size=5),
    st.lists(st.integers(0, 6), min_size=1, unique=True),
    st.sampled_from(".,"),
)
def test_any_columns_are_read_from_uneven_rows_and_text_is_told_from_gaps(grid, columns, mark):
    rows = [TableRow(line, cells) for line, cells in enumerate(grid)]
    cells = [[row.cell(column).strip() for column in columns] for row in rows]
    expected = np.array([[to_number(cell, mark) for cell in row] for row in cells], dtype=float)
    values, is_text = in_bulk(rows, columns, mark)
    np.testing.assert_array_equal(values, expected)
    assert (np.signbit(values) == np.signbit(expected))[expected == 0].all()
    np.testing.assert_array_equal(is_text, np.isnan(expected) & ~np.vectorize(is_missing)(cells))
    assert block_of_rows(rows).texts(columns[0]) == [row[0] for row in cells]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(['"', '""', '"1.5"', '"a b"', "2", " ", ",", ",", "\n"]), max_size=12))
def test_quoted_cells_are_split_as_the_csv_module_splits_them(pieces):
    table = TextTable(InputFile("a.csv", b"1,2\n"), None)
    data = ("".join(pieces) + "\n").encode()
    text = TextBlock(data, 1, LineStart(len(data), 1 + data.count(b"\n")))
    try:
        expected = [(line, [cell.replace("\n", " ") for cell in cells]) for line, cells in table.split(text)]
    except OtherKind:
        with pytest.raises(OtherKind):
            block_of_text(table, text)
    else:
        block = block_of_text(table, text)
        assert [row for row in map(block.row, range(len(block))) if any(row.cells)] == expected


@pytest.mark.parametrize(("rows", "loaded"), [(2, []), (1000, ["pyarrow"])])
def test_reading_spectra_imports_only_what_their_size_needs(write, rows, loaded):
    path = write("sample,200,210,220\n" + "".join(f"s{n},1.5,nan,\n" for n in range(rows)))
    script = (
        "import sys; from streamproc.formats.spectra.files import read_spectra; read_spectra(sys.argv[1]);"
        "print(*{'pyarrow', 'pyarrow.compute', 'pandas', 'chardet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == loaded
