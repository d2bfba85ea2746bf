"""When a station re-tunes after the lab's results have shown a change, and how sure a challenger must be."""

from dataclasses import replace

import numpy as np
import pytest

from streamproc.station.backtest.player import run_wanted_fits
from streamproc.station.lifecycle import challenge
from streamproc.station.lifecycle.fits import run_fit
from streamproc.station.lifecycle.jobs import FitKind
from tests.support.stations import Rig, first_model


def retunes(rig, days):
    """Give the re-tunes that these days ask for, by day. Each loses."""
    found = {}
    for day in range(1, days + 1):
        rig.flow()
        rig.station.take_lab(rig.result())
        for request in rig.station.fits_wanted():
            if request.kind is FitKind.RETUNE:
                found[day] = request
            rig.station.take_fit(replace(run_fit(request), challenger_won=False))
    return found


def widened(factor):
    """A station whose last refit found its errors so many times as large."""
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())
    result = run_fit(*rig.station.fits_wanted())
    interval = replace(result.model.interval, scale=factor * first_model().interval.scale)
    rig.station.take_fit(replace(result, model=replace(result.model, interval=interval)))
    run_wanted_fits(rig.station)
    return rig


def test_grown_errors_start_retunes_at_doubling_intervals_and_the_first_ones_need_no_margin():
    rig = widened(1.6)
    found = retunes(rig, 37)
    assert "errors have grown" in rig.decisions("retune_requested")[0].evidence
    assert list(found) == [1, 6, 16, 36]
    assert [(one.changed, bool(one.margin)) for one in found.values()] == [(True, False)] * 3 + [(True, True)]


def test_with_no_change_a_retune_waits_for_twice_the_samples_and_needs_a_margin():
    ((day, request),) = retunes(widened(1.4), 42).items()
    assert (day + 1, request.changed, bool(request.margin)) == (len(first_model().samples), False, True)


@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize(
    ("margin", "standard_error", "won"), [(0.01, 1.1, False), (0.01, 0.9, True), (0, 9, True)]
)
def test_with_a_margin_a_gain_within_chance_changes_nothing(monkeypatch, review, margin, standard_error, won):
    monkeypatch.setattr(challenge, "run_contest", lambda *_: challenge.Contest(5, 3.0, 2.0, standard_error))
    model = first_model()
    trusted = np.ones(len(model.samples), bool)
    assert (
        challenge.challenge(model, model if review else None, model.samples, trusted, 5, margin, 0)[2] == won
    )
