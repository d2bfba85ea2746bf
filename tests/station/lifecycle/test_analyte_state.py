import ast
from dataclasses import replace
from pathlib import Path

import streamproc
from streamproc.calibration.model import linear_model
from streamproc.station.backtest.player import run_wanted_fits
from streamproc.station.context import StationContext
from streamproc.station.lifecycle import analyte_state
from streamproc.station.lifecycle.analyte_state import AnalyteState, Phase
from streamproc.station.lifecycle.fits import run_fit
from tests.support.stations import Rig


def phase(rig):
    rig.station.checkpoint()
    return StationContext(rig.history).state.analytes["cod"].phase


def test_a_model_passes_through_its_phases():
    rig = Rig(model=False, retune=False)
    rig.days(1, serial="A")
    assert phase(rig) is Phase.UNCALIBRATED
    rig.station.install([linear_model("cod", "mg/L", {254.0: 0.2}, 0.0, 5.0)])
    assert phase(rig) is Phase.PROVISIONAL
    rig.days(25)
    assert phase(rig) is Phase.ESTABLISHED
    rig.station.retune("cod")
    (request,) = rig.station.fits_wanted()
    rig.station.take_fit(replace(run_fit(request), challenger_won=True))
    run_wanted_fits(rig.station)
    assert phase(rig) is Phase.PROBATION
    rig.days(5)
    assert phase(rig) is Phase.ESTABLISHED
    rig.flow(serial="B")
    assert phase(rig) is Phase.NEW_PROBE


def test_only_the_analyte_state_writes_its_fields():
    root, own = Path(streamproc.__file__).parent, Path(analyte_state.__file__)
    written = {
        (path.name, node.attr)
        for path in (*root.glob("station/**/*.py"), *root.glob("record/*.py"))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr in AnalyteState.__struct_fields__
    }
    assert {name for name, _ in written} == {own.name}
