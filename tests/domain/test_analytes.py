import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.domain.analytes import standardise
from streamproc.domain.errors import InputError


@pytest.mark.parametrize(
    ("analyte", "unit", "name", "factor"),
    [
        ("COD", "mg O2/L", "cod", 1),
        ("化学需氧量(CODCr)", "mg/L", "cod", 1),
        ("高锰酸盐指数", "毫克/升", "cod_mn", 1),
        ("COD (Mn)", "ppm", "cod_mn", 1),
        ("NO₃⁻-N", "mg L⁻¹", "no3_n", 1),
        ("Nitrate", "µg N/L", "no3_n", 0.001),
        ("Nitrate (as N)", "", "no3_n", 1),
        ("硝酸盐(以N计)", "mg/L", "no3_n", 1),
        ("nitrate", "mg/l as NO3", "no3", 1),
        ("NO3-N", "mg NO3/L", "no3_n", 1 / 4.427),
        ("N-NO3", "uMol/L", "no3_n", 0.014007),
        ("NO2", "µM", "no2", 0.046006),
        ("DOC", "mmol/L", "doc", 12.011),
        ("Nitrate + nitrite", "mg/L as N", "nox_n", 1),
        ("Suspended solids", "g/m3", "tss", 1),
        ("Chl a", "ug/l", "chl_a", 0.001),
    ],
)
def test_usual_spellings_come_to_one_name_in_mg_per_litre(analyte, unit, name, factor):
    assert standardise(analyte, unit) == (name, "mg/L", pytest.approx(factor, rel=1e-4))


def test_another_analyte_keeps_a_unit_that_is_no_concentration():
    assert standardise("Fat", "%") == ("fat", "%", 1.0)


@pytest.mark.parametrize(("analyte", "unit"), [("cod", "kg/d"), ("tss", "µmol/L"), (" ", "mg/L")])
def test_what_cannot_be_converted_is_refused(analyte, unit):
    with pytest.raises(InputError):
        standardise(analyte, unit)


@given(
    st.sampled_from(["Nitrate as N", "NO2", "COD", "Phosphorus as P"]) | st.text("abno23_ -()é", min_size=1),
    st.sampled_from(["mg/L", "µg/L", "mg N/L", "µmol/L", "", "NTU"]),
)
def test_standardising_twice_changes_nothing(analyte, unit):
    try:
        name, kept, _ = standardise(analyte, unit)
    except InputError:
        return
    assert standardise(name, kept) == (name, kept, 1.0)
