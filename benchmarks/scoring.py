"""Scoring three analytes from Python, beside the same models in scikit-learn and in NumPy:
`python -m benchmarks.scoring`.
"""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import streamproc
from benchmarks.peers.numpy_model import NumpyModel
from benchmarks.peers.pipelines import ScikitLearnModel, published_pipeline
from benchmarks.table import Row, print_table
from streamproc.simulation.river import simulate_station

TARGETS = {1: 100, 5000: 5}
PUBLISHED = {"components": 7, "iterations": 50}  # the paper's 7 components; the swarm is not timed here


def seconds(work):
    calls = max(1, round(0.05 / timeit.timeit(work, number=1)))
    return min(timeit.repeat(work, timer=time.process_time, number=calls, repeat=5)) / calls


def _compare(recipe, models, batch):
    scorer = streamproc.Scorer(models, batch.grid)
    expected = scorer.score(batch.absorbance, batch.times).value

    def peer_us(make_peer):
        peers = [make_peer(model, batch.grid.wavelengths) for model in models]

        def values():
            return [peer(batch.absorbance, batch.times)[0] for peer in peers]

        np.testing.assert_allclose(expected, values(), rtol=1e-5, atol=1e-5)
        return 1e6 * seconds(values)

    in_numpy = peer_us(NumpyModel)
    in_scikit_learn = peer_us(ScikitLearnModel if recipe == "auto" else _published_peer)
    size = f"{len(batch):,} × {len(batch.grid):,} channels, `{recipe}`"
    ours = 1e6 * seconds(lambda: scorer.score(batch.absorbance, batch.times))
    yield Row(f"`Scorer`, {size}", "NumPy", ours, in_numpy, "µs")
    yield Row(f"`Scorer`, {size}", "scikit-learn", ours, in_scikit_learn, "µs", TARGETS[len(batch)])
    if len(batch) > 1:
        ours = 1e6 * seconds(lambda: streamproc.score(models, batch))
        yield Row(
            f"`score` with checks, {size}", "scikit-learn", ours, in_scikit_learn, "µs", TARGETS[len(batch)]
        )


def _published_peer(model, wavelengths):
    pipeline, bias = published_pipeline(model, wavelengths)
    return lambda absorbance, _: [pipeline.predict(absorbance) + bias]


def rows():
    for probe in ({}, {"channels": 2048, "step_nm": 0.27}):
        station = simulate_station(days=210, seed=1, analytes=["cod", "no3_n", "tss"], **probe)
        spectra = simulate_station(days=35, seed=1, interval="10min", **probe).spectra
        for recipe, settings in (("auto", {}), ("pca-pso-lssvm", PUBLISHED)):
            models = streamproc.calibrate(station.spectra, station.labs, recipe=recipe, settings=settings)
            with threadpool_limits(1):
                for frames in TARGETS:
                    yield from _compare(recipe, models, spectra.take(slice(frames)))


if __name__ == "__main__":
    print_table(rows())
