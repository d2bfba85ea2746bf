from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.gathering import gather_samples
from streamproc.calibration.pairing import pair_frames, pair_labs
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.library import find_samples
from tests.support.mixtures import mixtures

GRID = Grid.regular(200, 10, 20)


def frames(*minutes, grid=GRID):
    """Every channel of a frame holds its minute."""
    absorbance = np.repeat(np.array(minutes, np.float32)[:, None], len(grid), axis=1)
    return Spectra(grid, absorbance, MINUTE * np.array(minutes))


def all_of(spectra):
    return np.ones(len(spectra), bool)


@pytest.mark.parametrize(
    ("minute", "rows", "level"), [(10, [1], 10), (12, [1, 2], 12), (50, [2], 20), (-30, [0], 0)]
)
def test_a_result_pairs_with_the_nearest_frame_on_each_side(minute, rows, level):
    spectra = frames(0, 10, 20, 100)
    pair = pair_frames(spectra, all_of(spectra), minute * MINUTE)
    assert pair.rows.tolist() == rows
    assert pair.spectrum(spectra) == pytest.approx(level)


def test_frames_with_a_fault_or_a_hole_are_passed_over_but_not_for_a_missing_edge():
    spectra = frames(0, 5, 10, 15, 20)
    spectra.absorbance[3, 9] = spectra.absorbance[1, -1] = np.nan
    assert pair_frames(spectra, np.arange(5) != 2, 10 * MINUTE).rows.tolist() == [1, 4]


def test_an_unpaired_result_says_why():
    spectra = frames(0, 100, 200)
    spectra.absorbance[2] = np.nan
    labs = [LabResult("cod", 1, "mg/L", minute * MINUTE) for minute in (31, 100, 200)]
    _, unpaired = pair_labs(spectra, np.arange(3) != 1, [*labs, LabResult("cod", 1, "mg/L", sample="a")])
    causes = ["no frame within 30 min", "probe fault", "lacks most", "no time"]
    assert all(cause in left.why for cause, left in zip(causes, unpaired, strict=True))


def test_named_samples_pair_whatever_their_case_and_repeat_scans_are_averaged():
    spectra = replace(frames(1, 3, 8), times=None, samples=("A1", "a1 ", "B"))
    labs = [LabResult("cod", 5, "mg/L", sample="a1"), LabResult("cod", 2, "mg/L", sample="b", censored="<")]
    samples = pair_labs(spectra, all_of(spectra), labs)[0]["cod"]
    assert samples.spectra.absorbance[:, 0].tolist() == [2, 8]
    assert samples.censored.tolist() == [0, -1]


def test_a_frame_with_an_overflow_code_gives_way_to_a_whole_one():
    spectra = frames(0, 5, 10)
    spectra.absorbance[1, 9] = 9.9e37
    assert pair_frames(spectra, all_of(spectra), 5 * MINUTE).rows.tolist() == [0, 2]


def test_a_bottle_that_is_used_again_is_not_averaged_over_its_waters():
    week = 7 * DAY // MINUTE
    spectra = replace(frames(0, 1, week, week + 1), samples=("1", "2", "1", "2"))
    labs = [LabResult("cod", 5, "mg/L", time, sample) for time in (0, 7 * DAY) for sample in "12"]
    samples = pair_labs(spectra, all_of(spectra), labs)[0]["cod"]
    assert samples.spectra.absorbance[:, 0].tolist() == [0, 1, week, week + 1]
    paired, unpaired = pair_labs(replace(spectra, times=None), all_of(spectra), labs)
    assert not paired
    assert all("name is used on several days" in left.why for left in unpaired)


def test_a_later_result_corrects_or_withdraws_an_earlier_one():
    first, second = (LabResult("cod", 5, "mg/L", minute * MINUTE) for minute in (0, 60))
    labs = [first, second, replace(first, withdrawn=True), replace(second, value=7)]
    assert find_samples(replace(mixtures(2).spectra, times=np.array([0, HOUR])), labs).samples[
        "cod"
    ].values.tolist() == [7]


def test_one_analyte_in_two_units_is_refused():
    labs = [LabResult("colour", 1, "Hazen", 0), LabResult("colour", 1, "1/m", MINUTE)]
    with pytest.raises(InputError, match="one unit"):
        pair_labs(frames(0), all_of(frames(0)), labs)


def test_gathering_pairs_across_batches_and_grids_with_a_clock_offset():
    batches = [frames(0, 60), frames(500), frames(70, 300, grid=Grid.regular(200, 5, 30))]
    labs = [LabResult("cod", 5, "mg/L", 4 * MINUTE), LabResult("cod", 9, "mg/L", 4 * HOUR, withdrawn=True)]
    gathered = gather_samples(((batch, all_of(batch)) for batch in batches), labs, clock_offset=HOUR)
    assert gathered.samples["cod"].spectra.absorbance == pytest.approx(np.full((1, 30), 64))
    assert gathered.spectra == 5


def test_records_that_do_not_overlap_give_both_periods():
    with pytest.raises(InputError, match=r"00:10:00Z, the lab results from 1970-01-01T09.*--tz"):
        gather_samples([(frames(0, 10), np.ones(2, bool))], [LabResult("cod", 5, "mg/L", 9 * HOUR)])
