"""Playing a record through the station logic."""

from streamproc.station.backtest.run import Backtest, backtest

__all__ = ["Backtest", "backtest", "baselines", "run", "series"]
