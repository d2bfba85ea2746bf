"""JCAMP-DX spectra. The jcamp library decodes a block; what the values mean is settled here."""

import io
import re
from contextlib import redirect_stdout
from pathlib import PurePath
from typing import Any

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.grid import MAX_CHANNELS
from streamproc.formats.notes import Notes, OtherKind, quote
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra.quantities import (
    Conversion,
    Quantity,
    choose_conversion,
    quantity_of_unit,
    read_path_mm,
)
from streamproc.formats.spectra.traces import Trace, in_nanometres, onto_grid
from streamproc.formats.tables.table import Table
from streamproc.formats.tables.text_tables import TextTable

_LABELS = "TITLE|XUNITS|YUNITS|XFACTOR|YFACTOR|FIRSTX|LASTX|NPOINTS|PATHLENGTH|XYDATA|XYPOINTS"


def read_jcamp(table: Table, options: ReadOptions, notes: Notes) -> list[Trace]:
    """Return nothing if the table is not in this format."""
    titled = any(row.cells[0].upper().startswith("##TITLE") for row in table.head)
    if not (titled and isinstance(table, TextTable)):
        return []
    table.source.check_size()
    text = b"".join(block.data for block in table.blocks()).decode()
    blocks = [_records(block) for block in re.split(r"(?im)^[ \t]*(?=##TITLE)", re.sub(r"\$\$.*", "", text))]
    blocks = [block for block in blocks if "XYDATA" in block or "XYPOINTS" in block]
    if not blocks:
        raise OtherKind(f"{table.name} is JCAMP-DX, but has no spectrum as ##XYDATA or ##XYPOINTS")
    stem = PurePath(table.name).stem
    traces = [_trace(block, stem if len(blocks) == 1 else "", table.name, options, notes) for block in blocks]
    titles = [trace.name.upper().rpartition(": ")[2] for trace in traces]
    if titles == ["PROCESSED SPECTRUM", "DARK SPECTRUM", "REFERENCE SPECTRUM"]:
        return [_against_reference(traces, stem, options, notes)]
    return traces


def _records(block: str) -> dict[str, str]:
    """Return a block's records by label. Labels ignore case, spaces and punctuation."""
    pairs = (record.partition("=") for record in re.split(r"(?m)^[ \t]*##", block))
    records = {re.sub(r"[ _/-]", "", label).upper(): value.strip() for label, _, value in pairs}
    return {label: records[label] for label in _LABELS.split("|") if label in records}


def _trace(block: dict[str, str], name: str, file: str, options: ReadOptions, notes: Notes) -> Trace:
    x, y = _decode(block, file)
    unit = block.get("XUNITS", "nm")
    if not re.search(r"(?i)nm|nano|micro|um|cm", unit):
        raise OtherKind(f"{file} is not an optical spectrum: its x axis is in {quote(unit)}")
    grid, values = onto_grid(in_nanometres(x, unit), y, file, notes)
    path = block.get("PATHLENGTH", "")
    path_mm = read_path_mm(path) if "m" in path.lower() else None  # the standard has no default unit
    stated = quantity_of_unit(block.get("YUNITS", "")) or Quantity.UNSTATED
    conversion = choose_conversion(stated, values, options, path_mm)
    return Trace(name or " ".join(block.get("TITLE", "").split()), grid, values, conversion)


def _decode(block: dict[str, str], file: str) -> tuple[Any, Any]:
    import jcamp

    form, _, data = (block.get("XYDATA") or block.get("XYPOINTS", "")).partition("\n")
    points = block.get("NPOINTS", "0")
    fits = points.isdecimal() and len(points) <= 9 and int(points) <= MAX_CHANNELS
    if not fits or len(data) > 100 * MAX_CHANNELS:
        raise InputError(f"{file}: a spectrum may have up to {MAX_CHANNELS:,} values, not {quote(points)}")
    # Ocean Optics writes decimal commas where the computer's language has them.
    if re.match(r"\s*-?\d+,\d+[,;]?[ \t]+-?\d+,\d+\s", data + "\n") and "," in block.get("FIRSTX", ","):
        data = re.sub(r"(?<=\d),(?=\d)", ".", data)
    numbers = ("XFACTOR", "YFACTOR", "FIRSTX", "LASTX", "NPOINTS")
    lines = [f"##{label}={block[label]}" for label in numbers if label in block]
    lines += [f"##XYDATA={form.replace(' ', '').upper()}", *data.splitlines()]
    complaints = io.StringIO()  # the library prints the checks that fail
    try:
        with redirect_stdout(complaints), np.errstate(all="ignore"):
            found = jcamp.read(lines)
    except Exception as error:  # it raises plain Exception for a stray character
        raise InputError(f"{file}: the JCAMP-DX data are damaged ({quote(str(error))})") from None
    x, y = found["x"], found["y"]
    if len(x) != len(y) or len(y) < max(2, int(points)):
        raise InputError(f"{file} is cut off or damaged: a spectrum has {len(y)} of its {points} values")
    if "Y-Check" in complaints.getvalue():
        raise InputError(f"{file}: the JCAMP-DX data are damaged: they fail their own check values")
    return x, y


def _against_reference(traces: list[Trace], name: str, options: ReadOptions, notes: Notes) -> Trace:
    """Compute transmittance from SpectraSuite's three blocks, which hold counts whatever their labels say."""
    sample, dark, reference = traces
    notes.leave_out("spectrum", "the dark and the reference are no samples", name, 2)
    if sample.conversion.quantity is not Quantity.COUNTS or not sample.grid == dark.grid == reference.grid:
        return Trace(name, sample.grid, sample.values, sample.conversion)
    light = reference.values - dark.values
    passed = (sample.values - dark.values) / np.where(light > 0, light, np.nan)
    conversion = Conversion(
        Quantity.FRACTION, options.path_mm, "from the sample's, dark and reference counts"
    )
    return Trace(name, sample.grid, np.nan_to_num(passed), conversion)
