"""A fit as a station asks for it."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

from streamproc.domain.times import EARLIEST, LATEST


class FitKind(StrEnum):
    CORRECT = "correct"  # a provisional model, by the station's own results
    BORROW = "borrow"  # from the network, for a station with too few results to calibrate itself
    REFIT = "refit"
    REVIEW = "review"  # a re-tuned model against the one it replaced
    RETUNE = "retune"
    CALIBRATE = "calibrate"
    RECALIBRATE = "recalibrate"  # an installed model, after a change to the results that it was made of


class PairedResult(NamedTuple):
    """A lab result as a fit takes it."""

    time: int  # by the probe's clock
    value: float
    censored: str
    spectrum: str  # the name under which its spectrum is saved


class FitJob(Struct, frozen=True, eq=False):
    """A fit that a station wants. It is saved, so that a restart hands out the very same fit again."""

    number: int
    kind: FitKind
    unit: str
    results: list[PairedResult]
    superseded: list[int]  # times of installed samples that the station's own records replace
    challenger_id: str = field(default="", name="rival")  # in a review, the model that was replaced
    holdout: int = 0  # recent sampling times to compare champion and challenger on
    margin: float = 0.0  # by which the challenger's mean error must be smaller, in the interval's half-widths
    searched_on: int = 0  # the champion's, after a re-tune
    changed: bool = False  # whether a re-tune searches for a change too
    since: int = EARLIEST
    confirmed: list[int] = []  # times of the results that a person or the network vouches for
    neighbours: list[str] = []  # whose samples it borrows
    borrow_until: int = LATEST  # a rebuild must not see their later samples
    frames_until: int = LATEST  # the station's clock, beyond which no sample finds frames at a lag
    queried: list[PairedResult] = []  # they train nothing, but may be the best evidence of a lag
    example: str = ""  # the name of a saved spectrum, for a station that has no sample
    sensor_names: list[str] = []  # those that may serve as predictors
    composites: list[int] = []  # the times at which composite samples start
    refit_due: bool = True  # False for a re-tune that has no new results to fold in
    causes: tuple[str, ...] = ()  # references to the entries that called for it
    analyte: str = ""  # set when the job is handed out

    @property
    def searches(self) -> bool:
        """Whether it searches the station's own results, and so for their lag too."""
        return self.kind in (FitKind.RETUNE, FitKind.CALIBRATE)

    @property
    def slow(self) -> bool:
        return self.kind in (FitKind.RETUNE, FitKind.CALIBRATE, FitKind.RECALIBRATE)
