import io
import json
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.calibration.fitting import refit, tune
from streamproc.calibration.model import Interval
from streamproc.calibration.model_file import (
    MAX_BYTES,
    join_model,
    load_models,
    read_models,
    save_models,
    split_model,
)
from streamproc.calibration.scorer import Scorer
from streamproc.domain.errors import InputError
from tests.support.mixtures import PROBE, mixtures, random_model

SPECTRA = mixtures(8, seed=4).spectra
VERSION_1 = Path(__file__).parents[1] / "released" / "model-1.model"


def values(models):
    return Scorer(models, PROBE).score(SPECTRA.absorbance, SPECTRA.times).value


def rewritten(edit):
    with zipfile.ZipFile(VERSION_1) as archive:
        document, arrays = json.loads(archive.read("model.json")), archive.read("arrays.bin")
    edit(document)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("arrays.bin", arrays)
    return file


def places(node):
    """Every (container, key) of a JSON document."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def test_a_file_gives_back_the_same_models_and_the_same_bytes(tmp_path):
    models = (tune(mixtures(timed=False), "lssvm"), random_model(1, "doc"))
    save_models(tmp_path / "first", models)
    loaded = load_models(tmp_path / "first")
    save_models(tmp_path / "second", loaded)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert [model.id for model in loaded] == [model.id for model in models]
    assert np.array_equal(values(loaded), values(models))
    assert refit(loaded[0], loaded[0].samples).id == models[0].id


def test_a_file_of_version_1_keeps_its_ids_and_readings():
    expected = json.loads(VERSION_1.with_suffix(".json").read_text())
    models = load_models(VERSION_1)
    assert [model.id for model in models] == expected["ids"]
    spectra = models[0].samples.spectra
    scores = Scorer(models, spectra.grid).score(spectra.absorbance, spectra.times)
    np.testing.assert_allclose(scores.value, expected["values"], rtol=1e-9)
    np.testing.assert_allclose(scores.half_width, expected["half_widths"], rtol=1e-6)


def test_a_split_model_keeps_its_spectra_apart():
    model = random_model(2)
    body, absorbance = split_model(model)
    assert absorbance[0].tobytes() not in body
    joined = join_model(body, absorbance.copy())
    assert joined.id == model.id == model.without_samples().id
    assert np.array_equal(joined.samples.spectra.absorbance, absorbance)
    with pytest.raises(InputError, match="one spectrum for each"):
        join_model(body, absorbance[1:])


def test_an_id_survives_a_round_trip_of_whole_numbers():
    model = replace(random_model(3), interval=Interval(2, 1, 0))
    assert join_model(*split_model(model)).id == model.id


def test_a_newer_version_is_refused_by_name():
    with pytest.raises(InputError, match=r"version 3 .* upgrade"):
        read_models(rewritten(lambda document: document.update(version=3, models="changed")), "a.model")


@settings(max_examples=400)
@given(
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1, 3, 10**6, 1e200, "x", "apart", [], [2], [2, 2], {}]),
)
def test_an_edited_file_is_refused_or_scores_within_its_arrays(place, replacement):
    def edit(document):
        everywhere = list(places(document))
        container, key = everywhere[place % len(everywhere)]
        container[key] = replacement

    with suppress(InputError):
        models = read_models(rewritten(edit), "a.model")
        for model, scored in zip(models, values(models), strict=True):
            valued = ~np.isnan(scored)
            np.testing.assert_allclose(scored[valued], model.equation.predict(SPECTRA)[valued], 1e-6, 1e-6)


@given(st.integers(0, VERSION_1.stat().st_size - 1), st.booleans())
def test_a_torn_or_flipped_file_never_gives_other_models(at, torn):
    content = bytearray(VERSION_1.read_bytes())
    content[at] ^= 0xFF
    with suppress(InputError):
        models = read_models(io.BytesIO(content[:at] if torn else content), "a.model")
        assert [model.id for model in models] == [model.id for model in load_models(VERSION_1)]


def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "large", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * (MAX_BYTES["model.json"] + 1))
    with pytest.raises(InputError, match="unpacks to over 16 MB"):
        load_models(tmp_path / "large")


def test_two_models_of_one_analyte_are_not_saved(tmp_path):
    with pytest.raises(InputError, match="one model for each"):
        save_models(tmp_path / "a.model", [random_model(0), random_model(1)])
    assert not list(tmp_path.iterdir())
