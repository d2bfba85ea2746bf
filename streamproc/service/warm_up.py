"""Loading everything slow before the first frame, so that no frame waits for it."""

import importlib

from streamproc.calibration import scorer
from streamproc.station.quality import checks


def warm_up() -> None:
    scorer.warm_up()
    checks.warm_up()
    importlib.import_module("river.drift")
