"""What re-tuning gains over refits alone: `python -m benchmarks.retuning [--data FOLDER] [--seeds N] [--lags]`."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.accuracy import views
from streamproc.domain.records import DecisionKind
from streamproc.domain.times import DAY
from streamproc.library import load_labs, load_spectra, load_stations
from streamproc.runtime.workers import Workers
from streamproc.simulation.river import simulate_station
from streamproc.simulation.scenario import load_scenario
from streamproc.simulation.site import Site
from streamproc.station.backtest.run import StationRecord, backtest, backtest_network
from streamproc.station.evaluation import evaluate
from streamproc.station.settings import StationSettings

FIRST_SEED = 1000  # settings were chosen on lower ones
WITHOUT_RETUNES = StationSettings(retune=False)


def errors(stations, truth, warmup, retune):
    """Each analyte's absolute errors at all stations, and how many re-tunes took over."""
    runs = backtest_network(stations, warmup=warmup, settings=StationSettings(retune=retune))
    found, retunes = {}, []
    for name, run in runs.items():
        for analyte, judged in evaluate(run, truth[name], with_baselines=False).analytes.items():
            found.setdefault(analyte, []).extend(np.abs(judged.rows[0].estimates - judged.truth))
        retunes += [one.analyte for one in run.decisions if one.kind is DecisionKind.RETUNED]
    read = {analyte: sizes for analyte, sizes in found.items() if np.isfinite(sizes).any()}
    return {analyte: (np.nanmean(sizes), retunes.count(analyte)) for analyte, sizes in read.items()}


def show(name, without, tuned, retunes):
    print(f"{name:36}{without:10.4g}{tuned:10.4g}{tuned / without - 1:+9.1%}{retunes:10}", flush=True)


def compare(name, stations, truth, warmup):
    without, tuned = (errors(stations, truth, warmup, retune) for retune in (False, True))
    for analyte, (error, retunes) in tuned.items():
        show(f"{name}, {analyte}", without[analyte][0], error, retunes)


def river(data):
    spectra = load_spectra(data / "river/spectra.csv")
    for sheet in ("labs", "solids"):
        weekly, every = (load_labs(data / f"river/{sheet}-{part}.csv") for part in ("weekly", "all"))
        compare("river", {"": StationRecord(spectra, weekly)}, {"": every}, 60 * DAY)
        for name, cut, weekly, every, warmup in views(data / "river", f"{sheet}-all.csv"):
            compare(f"  {name}", {"": StationRecord(cut, weekly)}, {"": every}, warmup)


def networks(data):
    for name in ("arctic", "headwaters"):
        loaded = load_stations(data / f"network/{name}/spectra.csv", data / f"network/{name}/labs.csv")
        stations = {site: StationRecord(*files) for site, files in loaded.items()}
        compare(name, stations, {site: labs for site, (_, labs) in loaded.items()}, 0)


def simulated_error(task):
    """An analyte's error from the day of the change, and how many re-tunes took over after that."""
    site, analyte, day, settings = task
    station = simulate_station(site.model_copy(update={"analytes": (analyte,)}))
    run = backtest(
        station.spectra, station.labs, warmup=round(day * DAY), lab_delay=station.lab_delay, settings=settings
    )
    series = run.series(analyte)
    truth = station.truth[analyte][np.searchsorted(station.times, series.times)]
    scale = site.lab_fault_factor if site.lab_fault else 1  # the new method is the reference
    retunes = sum(one.kind is DecisionKind.RETUNED and one.time > run.warmup_end for one in run.decisions)
    return np.nanmean(np.abs(series.value - scale * truth)), retunes


def simulated(name, site, day, seeds, workers, analyte="cod", without=WITHOUT_RETUNES):
    tasks = [
        (site.model_copy(update={"seed": seed}), analyte, day, settings)
        for settings in (without, StationSettings())
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    (plain, _), (tuned, retunes) = np.reshape(list(workers.map(simulated_error, tasks)), (2, seeds, 2)).mT
    show(name, plain.mean(), tuned.mean(), int(retunes.sum()))
    changes = tuned / plain - 1
    print(f"  by seed: {changes.min():+.0%} to {changes.max():+.0%}, median {np.median(changes):+.0%}")


def changes(seeds, workers):
    demo, overload = load_scenario("demo").sites["town-bridge"], load_scenario("overload").sites["overload"]
    simulated("the demo's change", demo, demo.overload_day, seeds, workers)
    simulated("the scenario overload", overload, overload.overload_day, seeds, workers)
    others = {
        "a lab method that gives 40% more": {
            "lab_fault": "factor",
            "lab_fault_factor": 1.4,
            "lab_fault_day": 50,
        },
        "a new effluent that does not bend": {"organic_change_day": 50},
        "no change": {},
    }
    for name, change in others.items():
        simulated(name, demo.model_copy(update={"overload_day": None, **change}), 50, seeds, workers)


def lags(seeds, workers):
    """Against a station that re-tunes too, but never searches for a lag."""
    for lag in ("0", "3h", "-8h"):
        for analyte in ("cod", "no3_n", "tss"):
            site = Site(days=540, lab_lag=lag)
            simulated(
                f"lag of {lag}, {analyte}", site, 30, seeds, workers, analyte, StationSettings(max_lag=0)
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the field data sets; see docs/development.md")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--lags", action="store_true", help="simulate lags in place of changes")
    arguments = parser.parse_args()
    print("Targets: -20% or better on the demo's change, and at most +2% on each field set.")
    print(f"{'mean absolute error':36}{'without':>10}{'with':>10}{'change':>9}{'re-tunes':>10}")
    if arguments.data:
        river(arguments.data)
        networks(arguments.data)
    if arguments.seeds:
        print("Simulated:")
        with Workers() as workers:
            (lags if arguments.lags else changes)(arguments.seeds, workers)


if __name__ == "__main__":
    main()
