"""`auto` beside PLS on field data and on the simulator: `python -m benchmarks.accuracy FOLDER [--views]`."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamproc.calibration.fitting import tune
from streamproc.calibration.pairing import pair_labs
from streamproc.domain.times import DAY
from streamproc.formats.labs.files import read_labs
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.run import backtest
from streamproc.station.evaluation import evaluate
from streamproc.station.recorded import usable

# Other records cut from the same river: first day, last day, days of campaign, days between its samples,
# and whether time runs backwards.
VIEWS = {
    "from day 65": (65, 999, 60, 0, False),
    "from day 130": (130, 999, 60, 0, False),
    "sparse campaign": (0, 999, 40, 1.5, False),
    "second season alone": (400, 999, 45, 0, False),
    "backwards": (0, 999, 60, 0, True),
    "first season backwards": (0, 300, 60, 0.2, True),
}
SPLITS = (("nitrite", "", {"no2": 0.086, "no3": 0.075}), ("tecator", "", {"fat": 0.5}), ("corn", "-a", {}))


def load(spectra_file, labs_file):
    (spectra,) = read_spectra([spectra_file], ReadOptions())
    return spectra, read_labs([labs_file], ReadOptions())


def paired(spectra_file, labs_file):
    spectra, labs = load(spectra_file, labs_file)
    return pair_labs(spectra, usable(spectra), labs)[0]


def show(name, ours, peer, note=""):
    print(f"{name:54}{ours:8.3f}{peer:8.3f}{ours / peer:7.2f}  {note}", flush=True)


def show_backtest(name, run, truth, in_full=False):
    for analyte, evaluation in evaluate(run, truth).analytes.items():
        ours, frozen, refitted = evaluation.rows[:3]
        note = f"covers {ours.coverage:.1%}; a value for {ours.valued:.1%}"
        show(f"{name}, {analyte}, MAE", ours.mae, refitted.mae, note)
        if in_full:
            show("  RMSE", ours.rmse, refitted.rmse)
            show("  MAE, beside frozen PLS", ours.mae, frozen.mae)


def river(folder):
    spectra, weekly = load(folder / "spectra.csv", folder / "labs-weekly.csv")
    start = time.process_time()
    run = backtest(spectra, weekly)
    seconds = time.process_time() - start
    show_backtest("river", run, read_labs([folder / "labs-all.csv"], ReadOptions()), in_full=True)
    print(f"  targets: MAE 0.90 and RMSE 1.00 of refitted PLS. The backtest took {seconds:.0f} s of CPU.")


def weekly_after_campaign(labs, campaign, spacing):
    first, last, kept = min(result.time for result in labs), {}, []
    for result in sorted(labs, key=lambda result: result.time):
        wait = spacing if result.time < first + campaign * DAY else 6.5
        if result.time - last.get(result.analyte, 0) >= wait * DAY:
            last[result.analyte] = result.time
            kept.append(result)
    return kept


def views(folder, sheet="labs-all.csv"):
    """Give each view's name, spectra, the results that the station gets, all results, and its warm-up."""
    whole, every = load(folder / "spectra.csv", folder / sheet)
    for name, (first, last, campaign, spacing, backwards) in VIEWS.items():
        start, end = whole.times[0] + first * DAY, whole.times[0] + last * DAY
        spectra = whole.take((whole.times >= start) & (whole.times < end))
        labs = [result for result in every if start <= result.time < end]
        if backwards:
            mirror = int(spectra.times[0] + spectra.times[-1])
            spectra = replace(spectra, times=mirror - spectra.times).take(slice(None, None, -1))
            labs = [replace(result, time=mirror - result.time) for result in labs]
        yield name, spectra, weekly_after_campaign(labs, campaign, spacing), labs, campaign * DAY


def river_views(folder):
    for name, spectra, weekly, every, warmup in views(folder):
        show_backtest(f"river, {name}", backtest(spectra, weekly, warmup=warmup), every)


def errors(train, test, recipe):
    if recipe == "pls":  # without times its folds are interleaved, as in the backtest's baseline
        train = replace(train, spectra=replace(train.spectra, times=None))
    return tune(train, recipe).equation.predict(test.spectra) - test.values


def delta(folder):
    found = paired(folder / "spectra.csv", folder / "labs.csv")
    for analyte in ("no3_n", "doc"):
        samples = found[analyte]
        times = samples.spectra.times
        surveys = np.cumsum(np.diff(times, prepend=times[0]) > 5 * DAY)
        splits = [(samples.take(surveys != one), samples.take(surveys == one)) for one in np.unique(surveys)]
        ours, peer = ([np.abs(errors(*split, recipe)) for split in splits] for recipe in ("auto", "pls"))
        each = ", ".join(f"{a.mean() / b.mean():.2f}" for a, b in zip(ours, peer, strict=True))
        name = f"delta, each survey left out, {analyte}, MAE"
        show(name, np.concatenate(ours).mean(), np.concatenate(peer).mean(), f"by survey: {each}")


def bench_splits(data):
    for name, suffix, targets in SPLITS:
        train, test = (
            paired(data / name / f"{part}-spectra{suffix}.csv", data / name / f"{part}-labs.csv")
            for part in ("train", "test")
        )
        for analyte in train:
            ours, peer = (errors(train[analyte], test[analyte], recipe) for recipe in ("auto", "pls"))
            note = f"target {targets[analyte]}" if analyte in targets else ""
            show(f"{name}, {analyte}, RMSE", np.sqrt((ours**2).mean()), np.sqrt((peer**2).mean()), note)


def simulated():
    """A year each, with seeds that played no part in the design."""
    rows = []
    for seed in range(100, 106):
        station = simulate_station(
            days=365, seed=seed, interval="2h", analytes=["cod"], campaign_days=60, organic_change_day=120
        )
        evaluation = evaluate(backtest(station.spectra, station.labs), station.true_results())
        rows.append([row.mae for row in evaluation.analytes["cod"].rows[:3]])
    ours, frozen, refitted = np.array(rows).T
    for name, peer, target in (("frozen", frozen, "; target 0.50"), ("refitted", refitted, "")):
        note = f"by seed: {(ours / peer).min():.2f} to {(ours / peer).max():.2f}{target}"
        show(f"simulated organic change, cod, MAE, {name} PLS", ours.mean(), peer.mean(), note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the field data sets; see docs/development.md")
    parser.add_argument("--views", action="store_true", help="also other cuts of the river record")
    arguments = parser.parse_args()
    data = arguments.folder
    print(f"{'':54}{'auto':>8}{'PLS':>8}{'ratio':>7}")
    river(data / "river")
    delta(data / "delta")
    bench_splits(data)
    simulated()
    for samples in paired(data / "reservoir/unfit-spectra.csv", data / "reservoir/unfit-labs.csv").values():
        print(f"reservoir, {samples.analyte}: {tune(samples).validation.verdict}")
    if arguments.views:
        river_views(data / "river")


if __name__ == "__main__":
    main()
