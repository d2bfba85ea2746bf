"""Scoring three analytes from Python, beside scikit-learn on the same models: `python -m benchmarks.scoring`."""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import streamproc
from benchmarks.peers.pipelines import folded_predictor, published_pipeline
from benchmarks.table import Row, print_table
from streamproc.simulation.river import simulate_station

TARGETS = {1: 100, 5000: 5}
PUBLISHED = {"components": 7, "iterations": 50}  # the paper's 7 components; the swarm is not timed here


def seconds(work):
    calls = max(1, round(0.05 / timeit.timeit(work, number=1)))
    return min(timeit.repeat(work, timer=time.process_time, number=calls, repeat=5)) / calls


def _compare(recipe, models, peers, batch):
    def theirs():
        return [peer(batch.absorbance, batch.times) for peer in peers]

    scorer = streamproc.Scorer(models, batch.grid)
    ways = {"`Scorer`": lambda: scorer.score(batch.absorbance, batch.times)}
    if len(batch) > 1:
        ways["`score` with checks"] = lambda: streamproc.score(models, batch)
    np.testing.assert_allclose(ways["`Scorer`"]().value, theirs(), rtol=1e-5, atol=1e-5)
    peer = seconds(theirs)
    for way, work in ways.items():
        path = f"{way}, {len(batch):,} × {len(batch.grid):,} channels, `{recipe}`"
        yield Row(
            path, "scikit-learn, same models", 1e6 * seconds(work), 1e6 * peer, "µs", TARGETS[len(batch)]
        )


def _published_peer(model, wavelengths):
    pipeline, bias = published_pipeline(model, wavelengths)
    return lambda absorbance, _: pipeline.predict(absorbance) + bias


def _auto_peer(model, wavelengths):
    predict = folded_predictor(model, wavelengths)
    return lambda absorbance, times: predict(absorbance, times)[0]


def rows():
    for probe in ({}, {"channels": 2048, "step_nm": 0.27}):
        station = simulate_station(days=210, seed=1, analytes=["cod", "no3_n", "tss"], **probe)
        spectra = simulate_station(days=35, seed=1, interval="10min", **probe).spectra
        for recipe, settings, make_peer in (
            ("auto", {}, _auto_peer),
            ("pca-pso-lssvm", PUBLISHED, _published_peer),
        ):
            models = streamproc.calibrate(station.spectra, station.labs, recipe=recipe, settings=settings)
            peers = [make_peer(model, spectra.grid.wavelengths) for model in models]
            with threadpool_limits(1):
                for frames in TARGETS:
                    yield from _compare(recipe, models, peers, spectra.take(slice(frames)))


if __name__ == "__main__":
    print_table(rows())
