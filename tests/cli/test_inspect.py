import json

import pytest

SPECTRA = "time,200,210,220,DOC,valve\n2024-05-21 10:00,1,2,3,4.5,1\n2024-05-21 10:00,1,2,3,,1\n"


def test_inspect_reports_spectra_and_their_lab_values(cli, tmp_path):
    (path := tmp_path / "one.csv").write_text(SPECTRA)
    report = json.loads(cli("inspect", path, "--tz", "UTC", "--json").out)
    assert [report[key] for key in ("kind", "count", "wavelength_min", "wavelength_max")] == [
        "spectra",
        1,
        200,
        220,
    ]
    assert report["labs"]["analytes"] == {"doc": 1}
    shown = cli("inspect", path, "--tz", "UTC").out
    assert all(words in shown for words in ("200 to 220 nm", "'valve'", "a repeated time"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [((), "--tz"), (("--tz", "Mars"), "not a time zone"), (("--unit", "mg"), "--unit must be")],
)
def test_inspect_refuses_with_one_message(cli, tmp_path, options, cause):
    (path := tmp_path / "one.csv").write_text(SPECTRA)
    done = cli("inspect", path, *options)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err


@pytest.mark.field
@pytest.mark.parametrize(
    ("name", "kind", "count", "quantity"),
    [
        ("reservoir/fp", "spectra", 1618, "Abs/m"),
        ("files/scan/808142D6.FP", "spectra", 4, "Abs/m"),
        ("files/scan/8082730D.FP", "spectra", 0, "Abs/m"),
        ("files/scan/809102E9.FP", "spectra", 17, "Abs/m"),
        ("files/scan/spectra-and-labs-in-one.csv", "spectra", 60, "Abs/m"),
        ("files/scan/2020-02-07_09-26-00.par", "estimates", 861, ""),
        ("files/bench/OO_comma.txt", "spectra", 1, "unstated"),
        ("files/bench/OOusb4000.txt", "spectra", 1, "unstated"),
        ("files/bench/OceanView.txt", "spectra", 1, "unstated"),
        ("files/bench/UVA365-light-short.txt", "spectra", 1, "raw detector counts"),
        ("files/bench/OceanOptics_comma.jdx", "spectra", 1, "transmittance"),
        ("files/bench/OceanOptics_period.jdx", "spectra", 1, "transmittance"),
        ("files/bench/cary_filters.csv", "spectra", 11, "AU, transmittance in %"),
        ("files/bench/jasco_PbSe.txt", "spectra", 1, "AU"),
        ("files/bench/shimadzu_MoS2.txt", "spectra", 1, "absorbance"),
        ("files/bench/toluene.jdx", "spectra", 1, "absorptivity"),
        ("files/lab/MD19_Dissolved_set1_QC.csv", "labs", 3 * 68, ""),
        ("files/lab/TSS_2019-08-14.csv", "labs", 47, ""),
        ("files/lab/eawag-sewer.csv", "labs", 3268, ""),
        ("files/lab/usgs-samples.csv", "labs", 64, ""),
    ],
)
def test_real_files_are_read_for_what_they_are(cli, field_data, name, kind, count, quantity):
    report = json.loads(cli("inspect", field_data / name, "--tz", "Etc/GMT+4", "--json").out)
    assert (report["kind"], report["count"]) == (kind, count)
    assert quantity in report.get("quantity", "")
