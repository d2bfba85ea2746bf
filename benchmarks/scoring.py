"""Scoring beside scikit-learn on the same models, and a scorer's cost: `python -m benchmarks.scoring`."""

import time
import timeit
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import streamproc
from benchmarks.peers.pipelines import folded_predictor, published_pipeline
from streamproc.simulation.river import simulate_station

TARGETS = {1: 100, 5000: 5}
PUBLISHED = {"components": 7, "iterations": 50}  # the paper's 7 components; the swarm is not timed here


def seconds(work):
    calls = max(1, round(0.05 / timeit.timeit(work, number=1)))
    return min(timeit.repeat(work, timer=time.process_time, number=calls, repeat=5)) / calls


def compare(name, models, peers, spectra):
    scorer = streamproc.Scorer(models, spectra.grid)
    for frames, target in TARGETS.items():
        _compare_batch(name, models, scorer, peers, spectra.take(slice(frames)), target)


def _compare_batch(name, models, scorer, peers, batch, target):
    def theirs():
        return [peer(batch.absorbance, batch.times) for peer in peers]

    ways = {"Scorer.score": lambda: scorer.score(batch.absorbance, batch.times)}
    if len(batch) > 1:
        ways["score, with checks"] = lambda: streamproc.score(models, batch)
    np.testing.assert_allclose(ways["Scorer.score"]().value, theirs(), rtol=1e-5, atol=1e-5)
    peer = seconds(theirs)
    for way, work in ways.items():
        ours = seconds(work)
        print(
            f"{name:15}{len(batch.grid):9}{len(batch):8}  {way:20}{ours * 1e6:10.1f}{peer * 1e6:11.0f}"
            f"{peer / ours:8.1f}x{target:7}x"
        )


def _published_peer(model, wavelengths):
    pipeline, bias = published_pipeline(model, wavelengths)
    return lambda absorbance, _: pipeline.predict(absorbance) + bias


def _auto_peer(model, wavelengths):
    predict = folded_predictor(model, wavelengths)
    return lambda absorbance, times: predict(absorbance, times)[0]


def footprint(models, grid):
    tracemalloc.start()
    scorers = [streamproc.Scorer(models, grid) for _ in range(100)]
    held = tracemalloc.get_traced_memory()[0] / len(scorers)
    tracemalloc.stop()
    build = seconds(lambda: streamproc.Scorer(models, grid))
    return f"Their auto scorer at {len(grid)} channels: {held / 1e3:.0f} kB, built in {build * 1e3:.2f} ms"


def main():
    print(
        f"{'3 models of':15}{'channels':>9}{'frames':>8}  {'through':20}{'ours, µs':>10}"
        f"{'peer, µs':>11}{'ratio':>9}{'target':>8}"
    )
    footprints = []
    for probe in ({}, {"channels": 2048, "step_nm": 0.27}):
        station = simulate_station(days=210, seed=1, analytes=["cod", "no3_n", "tss"], **probe)
        spectra = station.spectra
        for recipe, settings, make_peer in (
            ("pca-pso-lssvm", PUBLISHED, _published_peer),
            ("auto", {}, _auto_peer),
        ):
            models = streamproc.calibrate(spectra, station.labs, recipe=recipe, settings=settings)
            with threadpool_limits(1):
                compare(
                    recipe, models, [make_peer(model, spectra.grid.wavelengths) for model in models], spectra
                )
        footprints.append(footprint(models, spectra.grid))
    print(*footprints, sep="\n")


if __name__ == "__main__":
    main()
