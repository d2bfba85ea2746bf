import random
import tracemalloc
from datetime import datetime, timedelta
from itertools import permutations

import numpy as np
import pytest

from streamproc.domain.errors import InputError
from streamproc.domain.times import MINUTE, format_time
from streamproc.formats.notes import Notes
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra import time_order
from streamproc.formats.spectra.files import read_spectra, stream_spectra
from streamproc.formats.spectra.growing_files import read_new_rows

UTC = ReadOptions(tz="UTC")
START = datetime.fromisoformat("2024-05-21T10:00")
NM = [200, 202.5, 205, 207.5, 210, 212.5]


def values(minute):
    return [minute % 900 + channel - 2.125 for channel in range(6)]


def fp(minutes, valve=None):
    lines = [
        "1234_50_0x0101_spectro::lyser_RIV",
        "Date/Time\tStatus_0\t" + "\t".join(f"{nm:.2f}" for nm in NM),
    ]
    for minute in minutes:
        cells = [f"{START + timedelta(minutes=minute):%Y.%m.%d  %H:%M:%S}", "Ok"]
        lines.append(
            "\t".join(cells + [f"{x:.4f}" for x in values(minute)] + ([valve(minute)] if valve else []))
        )
    return "\n".join(lines) + "\n"


def minutes_of(batches):
    return [(int(time) - 1716285600_000000) // MINUTE for batch in batches for time in batch.times]


def read(path, options=UTC):
    notes = Notes()
    return read_spectra(path, options, notes), "\n".join(notes.lines())


RESAVED = {
    "as the probe wrote it": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "commas": lambda text: text.replace("\t", ","),
    "semicolons and decimal commas": lambda text: (
        text.replace("2024.05.21 ", "21/05/2024").replace("\t", ";").replace(".", ",")
    ),
    "quoted": lambda text: "".join('"' + line.replace("\t", '","') + '"\n' for line in text.splitlines()),
    "titles and empty rows": lambda text: "Upstream, May 2024\n\n" + text.replace("\n", "\n\t\t\n"),
    "month first": lambda text: text.replace("2024.05.21 ", "5/21/2024"),
    "joined files": lambda text: text + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "transposed": lambda text: "\n".join(
        map("\t".join, zip(*(line.split("\t") for line in text.splitlines()[1:]), strict=True))
    ),
}


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_file_gives_the_same_spectra(write, way):
    (batch,), _ = read(write(RESAVED[way](fp(range(8)))))
    assert minutes_of([batch]) == list(range(8))
    assert batch.grid.wavelengths.tolist() == NM
    assert batch.absorbance.tolist() == [values(minute) for minute in range(8)]
    assert (batch.status, batch.unit) == (("Ok",) * 8, "abs/m")


def test_a_workbook_gives_the_same_spectra(workbook):
    rows = [[START + timedelta(hours=7 * n), *values(n)] for n in range(4)]
    (batch,), notes = read(workbook(About=[["Made by"], ["us"]], Data=[["Title"], [], ["time", *NM], *rows]))
    assert minutes_of([batch]) == [0, 420, 840, 1260]
    assert batch.absorbance.tolist() == [values(n) for n in range(4)]
    assert "1 sheet" in notes


@pytest.mark.parametrize("tail", ["", "\0" * 5000])
def test_a_last_row_torn_anywhere_costs_that_row_only(write, tail):
    text = fp(range(9))
    for cut in range(2, len(text.splitlines()[-1]) + 1):
        (batch,), notes = read(write(text[:-cut] + tail))
        assert batch.absorbance.tolist() == [values(minute) for minute in range(8)]
        assert "1 row: torn" in notes


def test_a_torn_row_that_the_next_runs_into_gives_no_wrong_values(write):
    lines = fp(range(9)).splitlines(keepends=True)
    lines[5] = lines[5][:40]
    (batch,), notes = read(write("".join(lines)))
    assert minutes_of([batch]) == [0, 1, 2, 5, 6, 7, 8]
    assert "run together" in notes


def test_repeated_times_are_dropped_and_logged(write, caplog):
    text = fp([0, 0, 1, 2]) + fp([2]).splitlines()[-1].replace("0.8750", "9.8750") + "\n"
    (batch,) = read_spectra(write(text), UTC)
    assert batch.absorbance.tolist() == [values(minute) for minute in range(3)]
    assert "same values" in caplog.text
    assert "other values" in caplog.text


def test_a_multiplexed_probes_rows_are_chosen_by_a_column(write):
    path = write(fp(range(9), valve=lambda minute: str(minute % 3)))
    batches, notes = read(path, ReadOptions(tz="UTC", where=("9=1",)))
    assert minutes_of(batches) == [1, 4, 7]
    assert "6 rows: not chosen" in notes
    with pytest.raises(InputError, match="no column 'valve'"):
        read(path, ReadOptions(tz="UTC", where=("valve=1",)))


def test_stations_in_one_table_are_never_mixed(write):
    path = write("time,site,200,210,220\n2024-05-21T10:00Z,A,1,2,3\n2024-05-21T10:01Z,B,4,5,6\n")
    with pytest.raises(InputError, match="several stations"):
        read(path)
    assert minutes_of(read(path, ReadOptions(site="b"))[0]) == [1]


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_files_stream_in_order_with_each_time_once(write, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(time_order, "BATCH_VALUES", 50)
    chance, expected = random.Random(seed), set()
    for number in range(8):
        minutes = range(start := chance.randrange(200), start + 60, chance.choice([1, 2, 7]))
        write(fp(minutes[:: chance.choice([1, -1])]), f"in/{number}.fp")
        expected.update(minutes)
    write("Read me", "in/notes.txt")
    batches = list(stream_spectra(tmp_path / "in", UTC))
    assert minutes_of(batches) == sorted(expected)
    assert np.concatenate([b.absorbance for b in batches]).tolist() == list(map(values, sorted(expected)))


def test_streaming_takes_no_more_memory_for_more_files(write, monkeypatch):
    monkeypatch.setattr(time_order, "BATCH_VALUES", 5000)
    paths = [write(fp(range(1000 * n, 1000 * n + 1000)), f"{n}.fp") for n in range(16)]
    peaks = []
    for some in (paths[:4], paths[:4], paths):
        tracemalloc.start()
        assert sum(map(len, stream_spectra(some, UTC))) == 1000 * len(some)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_growing_file_gives_each_whole_row_once(write):
    text, bookmark, seen = fp(range(12)), None, []
    for length in [*range(0, len(text), 37), len(text), len(text)]:
        batches, bookmark = read_new_rows(write(text[:length]), bookmark, UTC)
        seen += batches
    assert minutes_of(seen) == list(range(12))
    assert np.concatenate([batch.absorbance for batch in seen]).tolist() == list(map(values, range(12)))
    replaced, _ = read_new_rows(write(fp(range(20, 40))), bookmark, UTC)
    assert minutes_of(replaced) == list(range(20, 40))


def test_a_growing_file_is_followed_through_the_repeated_hour(write):
    text, bookmark, seen = "time,200,210,220\n", None, []
    for clock in ("01:40", "02:10", "02:40", "02:10", "02:40", "03:10"):
        text += f"2024-10-27 {clock},1,2,3\n"
        batches, bookmark = read_new_rows(write(text), bookmark, ReadOptions(tz="Europe/Paris"))
        seen += batches
    assert np.diff(minutes_of(seen)).tolist() == [30] * 5


def columns(header, value, separator=","):
    return header + "".join(f"{nm}{separator}{value}\n" for nm in NM[::-1])


OCEAN = "SpectraSuite Data File\nReference Spectrum Present: {}\n>>>>>Begin Processed Spectral Data<<<<<\n"
JCAMP = (
    "##TITLE=x\n##XUNITS=NANOMETERS\n##YUNITS={}\n##FIRSTX=200\n##LASTX=212.5\n##NPOINTS=6\n##YFACTOR=0.01\n"
)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (columns("", 100), {}),
        (columns("", 1), {"unit": "au", "path_mm": 10}),
        (columns("", 1, "  "), {"unit": "abs/cm"}),
        (columns('"a - RawData"\n"Wavelength nm.","T%"\n', 10), {"path_mm": 10}),
        (columns("nm;Transmittance\n", "0,1", ";"), {"path_mm": 10}),
        (columns("XUNITS\tNANOMETERS\nYUNITS\tABSORBANCE\nXYDATA\n", 0.5, "\t"), {"path_mm": 5}),
        (columns(OCEAN.format("Yes"), 10, "\t"), {"unit": "%T", "path_mm": 10}),
        (columns("Wave;Dark;Absorbance\n[nm];[counts];[A.U]\n", "900;1", ";"), {"path_mm": 10}),
        (JCAMP.format("ABSORBANCE") + "##PATH LENGTH=1 CM\n##XYDATA=(X++(Y..Y))\n200A00%W\n##END=", {}),
        ("sample," + ",".join(f"X{nm}" for nm in NM) + "\na" + ",100" * 6, {}),
        ("sample," + ",".join(f"{nm} nm (%T)" for nm in NM) + "\na" + ",10" * 6, {"path_mm": 10}),
        (columns("nm,Absorbance (cm-1)\n", 1), {}),
        (columns("Wavelength (nm),Absorbance (mAU)\n", 1000), {"path_mm": 10}),
        (columns("Wavelength (nm)\t10mm Absorbance\n", 1, "\t"), {}),
        (columns("Wavelength (nm),Absorbance (AU),Std.Dev.\n", "1,0.001"), {"path_mm": 10}),
        (columns("nm,Waveney\n", 100), {}),
        ("Wavenumber (cm-1),Wavelength (nm),a\n" + "".join(f"{1e7 / nm:.0f},{nm},100\n" for nm in NM), {}),
        ("No.,Wavelength (nm),a\n" + "".join(f"{n},{nm},100\n" for n, nm in enumerate(NM)), {}),
        ("sample,unit,path_mm," + ",".join(map(str, NM)) + "\na,AU,1 cm" + ",1" * 6, {}),
        ("sample,date,wavelength,value,unit\n" + "".join(f"a,2024-05-21,{nm},1,1/cm\n" for nm in NM), {}),
        ("sample,wavelength,absorbance\n" + "".join(f"a,{nm},1\n" for nm in NM), {"path_mm": 10}),
    ],
)
def test_bench_exports_come_to_absorbance_per_metre(write, text, options):
    (batch,), _ = read(write(text), ReadOptions(**options))
    assert (batch.grid.wavelengths.tolist(), batch.unit) == (NM, "abs/m")
    np.testing.assert_allclose(batch.absorbance, [[100] * 6], rtol=1e-6)


def test_a_long_table_gives_a_spectrum_for_each_time(write):
    rows = [f"2024-05-21T10:0{n}Z,{nm},{x}\n" for n in range(3) for nm, x in zip(NM, values(n), strict=True)]
    (batch,), _ = read(write("time,wavelength_nm,value\n" + "".join(rows)))
    assert minutes_of([batch]) == [0, 1, 2]
    assert batch.absorbance.tolist() == list(map(values, range(3)))


def test_a_long_table_takes_a_name_in_any_case_and_no_total(write):
    text = "sample,nm,value\nup,200,1\nUP,210,2\nup,220,3\nTotal,630,6\n"
    (batch,), notes = read(write(text))
    assert (batch.samples, batch.absorbance.tolist()) == (("up",), [[1, 2, 3]])
    assert "not a spectrum" in notes


def test_numbered_samples_in_a_cary_export_are_not_taken_for_wavelengths(write):
    names = tuple(f"S{number}" for number in range(201, 209))
    rows = "".join(f"{nm},0.5," * 8 + "\n" for nm in NM)
    (batch,), _ = read(write(",,".join(names) + ",,\n" + "Wavelength (nm),Abs," * 8 + "\n" + rows))
    assert (batch.samples, batch.grid.wavelengths.tolist()) == (names, NM)


def test_cary_pairs_keep_their_own_names_and_grids(write):
    rows = "".join(f"{300 - n},0.5,{400 - n},10,\n" for n in range(6)) + ",,394,10,\n\nfirst\nScan rate 600\n"
    (one, other), _ = read(write("first,,second,,\nWavelength (nm),Abs,Wavelength (nm),%T,\n" + rows))
    assert (one.samples, one.absorbance.tolist(), one.unit) == (("first",), [[0.5] * 6], "au")
    assert (other.samples, other.absorbance.tolist()) == (("second",), [[1.0] * 7])


CARY = [
    ["first", "", "second", ""],
    ["Wavelength (nm)", "Abs", "Wavelength (nm)", "%T"],
    *([str(300 - n), "0.5", str(400 - n), "1"] for n in range(6)),
]


def reordered(rows, order):
    return "".join(",".join([*row, ""][column] for column in order) + "\n" for row in rows)


@pytest.mark.parametrize("order", ["0123", "2301", "3210", "1032", "012344", "43210"])
def test_cary_pairs_may_come_in_any_order_and_either_way_round(write, order):
    batches, _ = read(write(reordered(CARY, list(map(int, order)))))
    found = {b.samples: (b.grid.wavelengths[0], b.absorbance.tolist(), b.unit) for b in batches}
    assert found == {("first",): (295, [[0.5] * 6], "au"), ("second",): (395, [[2.0] * 6], "au")}


@pytest.mark.parametrize("order", ["0213", "0132", "1023", "1302"])
def test_cary_columns_that_have_lost_their_pairs_are_refused(write, order):
    with pytest.raises(InputError, match="which values go with which wavelengths"):
        read(write(reordered(CARY, list(map(int, order)))))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_one_column_of_wavelengths_may_stand_anywhere(write, order):
    rows = [["nm", "a", "b"], *([str(nm), str(600 - nm), "2"] for nm in NM)]
    (batch,), _ = read(write(reordered(rows, order)))
    found = dict(zip(batch.samples, batch.absorbance.tolist(), strict=True))
    assert (batch.grid.wavelengths.tolist(), found) == (NM, {"a": [600 - nm for nm in NM], "b": [2] * 6})


def test_a_loggers_code_for_no_value_is_a_missing_channel(write):
    (batch,), _ = read(write("sample,200,210,220\na,-9999,2,3\n"))
    np.testing.assert_array_equal(batch.absorbance, [[np.nan, 2, 3]])


def test_a_folder_of_exports_takes_its_times_from_the_files_names(write, tmp_path):
    for name in ("up_20240521_1005", "up_20240521_1000"):
        write(columns("", 1), f"in/{name}.txt")
    assert minutes_of(read(tmp_path / "in", ReadOptions(tz="UTC", sample_time="%Y%m%d_%H%M"))[0]) == [0, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (columns(OCEAN.format("No"), 2000, "\t"), "counts"),
        (columns(OCEAN.format("Yes"), 40, "\t"), "unstated"),
        (columns("nm,Irradiance (W/m2/nm)\n", 0.2), "irradiance"),
        (columns("nm,%R\n", 20), "reflectance"),
        (JCAMP.format("ABSORBANCE") + "##XYDATA=(X++(Y..Y))\n200 1 2 3\n", "cut off"),
        ("Date/Time\tStatus\tCODeq [mg/l]300.00-0.00_1\t[CODeq_0]\n", "own estimates"),
        ("time,200,210,220\n2024-05-21T10:00Z,1,5,2,5,3,5\n", "commas mark decimals"),
        ("time,200,210,210,220\n2024-05-21T10:00Z,1,2,3,4\n", "no repeats"),
        (
            "time,200,210,220\n2024-05-21T10:00Z,1,2,3\ntime,300,310,320\n2024-05-21T10:01Z,1,2,3\n",
            "line 3 is a second",
        ),
        ("sample,200,210,220\na,1,2,3\nsample,220,210,200\nb,3,2,1\n", "line 3 is a second"),
        ("sample,200,210,220\na,1,2,3\nsample,190,200,210,220\nb,0,1,2,3\n", "line 3 is a second"),
        ("sample,unit,200,210,220\na,volts,1,2,3\n", "unknown unit"),
        ("time,200,210,220\n", "only a header"),
        ("time,analyte,value\n2024-05-21T10:00Z,cod,3\n", "no spectra"),
        (b"\x1f\x8b\x08\x00\x01\x02", "binary"),
        ("", "empty"),
    ],
)
def test_what_is_not_absorbance_is_refused_with_its_cause(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(text))


def test_a_time_keeps_its_fraction(write):
    (batch,), _ = read(write("time,200,210,220\n2024-05-21T12:00:00.25+02:00,1,2,3\n"), ReadOptions())
    assert format_time(batch.times[0]) == "2024-05-21T10:00:00.250000Z"
