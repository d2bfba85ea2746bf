"""What a station keeps so that it can take a mistake back.

Each lab result, logged probe swap and install takes a numbered turn in its analyte's lifecycle, and the state
before that turn is saved. When a result or a swap is withdrawn or corrected, the station goes back to that state
and takes the later turns again, with their fits. That rebuild ends in the model that never had the mistake.
"""

from msgspec import Struct
from msgspec.structs import replace

from streamproc.domain.times import EARLIEST
from streamproc.station.context import StationContext
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.state import load_state, save_state


class Turn(Struct, frozen=True):
    """One input, with all else that the station knew when it came."""

    result: str = ""  # the key of a lab result
    probe_swap: int | None = None  # or the time of a swap
    fouled: bool = False
    cleaning_due: bool = False
    clock: int = 0
    after_fits: bool = True  # False where it came together with the turn before, as in a sheet
    spectra_moves: int = 0
    probe_seen: int = EARLIEST  # since when the frames had come from the probe of that time
    before: AnalyteState | None = None


def give_turn(context: StationContext, analyte: str, turn: Turn) -> int:
    """Number a new turn. It is taken at once, unless a rebuild has yet to reach it."""
    state = context.state.analytes[analyte]
    after_fits = state.fits_asked and (state.job is None or state.rebuilding)
    turn = replace(turn, clock=context.now, after_fits=after_fits, spectra_moves=state.spectra_moves)
    turn = replace(turn, probe_seen=context.state.probe_changes.since)
    number = state.give_turn()
    if state.rebuilding:
        _save(context, analyte, number, turn)
    else:
        take_turn(context, analyte, turn)
    return number


def take_turn(context: StationContext, analyte: str, turn: Turn) -> None:
    """Save the state as it is before the next turn, and count that turn as taken."""
    state = context.state.analytes[analyte]
    _save(context, analyte, state.turns_taken + 1, replace(turn, before=state.snapshot()))
    last = load_turn(context, analyte, state.turns_taken) if state.rebuilding else None
    moved = last is not None and turn.spectra_moves > last.spectra_moves
    # A conflict keeps a model from learning, so spectra leave its calibration that otherwise would not have.
    frozen_by_mistake = turn.before is not None and turn.before.conflict and not state.conflict
    state.take_turn(turn.clock, spectra_moved=moved and not frozen_by_mistake)


def load_turn(context: StationContext, analyte: str, number: int) -> Turn | None:
    if not 0 < number <= context.state.analytes[analyte].turns_given:
        return None
    return load_state(context.history, f"turn/{analyte}/{number}", Turn)


def _save(context: StationContext, analyte: str, number: int, turn: Turn) -> None:
    save_state(context.history, f"turn/{analyte}/{number}", turn)
