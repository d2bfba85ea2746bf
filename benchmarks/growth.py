"""How the service's time and memory grow with stations, channels, history and lab results."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.backlog import (
    ANALYTES,
    Load,
    backlog,
    default_models,
    drain_with_script,
    drain_with_service,
    has_arrived,
    peak_mb,
    station_sections,
)
from streamproc import save_models
from streamproc.calibration.fitting import refit
from streamproc.domain.times import DAY, now
from streamproc.formats import wire
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.admin.commands import ModelAction
from streamproc.service.admin.operations import execute
from streamproc.service.jobs.fit_task import run_fit_task
from streamproc.simulation.river import simulate_station
from streamproc.store.database import FILE_NAME
from tests.support.fleet import lab_message, open_fleet, take
from tests.support.servers import wait_for
from tests.support.service import ServiceProcess, write_config


def fleets() -> None:
    print(
        "| stations | channels | restart, s | frames/s | the micro-batching script | CPU µs a frame | peak MB |"
    )
    print("| --- " * 7 + "|")
    sizes = [Load(stations=stations) for stations in (1, 100, 1000, 10_000)]
    for load in (*sizes, Load(channels=2048, frames=20_000)):
        run, peer = drain_with_service(load, restarted=True), drain_with_script("micro_batch", load)
        print(
            f"| {load.stations:,} | {load.channels:,} | {run.start_s:.1f} | {run.frames_per_s:,.0f} "
            f"| {peer.frames_per_s:,.0f} | {run.cpu_us:.0f} | {run.peak_mb:.0f} |",
            flush=True,
        )


def outage() -> None:
    load = Load(frames=1_000_000, batch=100)
    with backlog(load) as (folder, broker, influxdb):
        config = write_config(
            folder,
            broker,
            influxdb,
            station_sections(folder, load),
            'client_id = "bench"\nprotocol = "3.1.1"',
        )
        influxdb.kill()
        with ServiceProcess(config) as service:
            peaks = []
            for frames in (200_000, 600_000, load.frames):
                service.wait_for_count("frames", frames)
                peaks.append(f"{peak_mb(service.process.pid):.0f} MB after {frames:,} frames")
            influxdb.start()
            wait_for(lambda: has_arrived(influxdb, load), 300)
            assert influxdb.count() == len(ANALYTES) * load.frames
            print(
                f"With InfluxDB down, peak memory is {', '.join(peaks)}; "
                f"{peak_mb(service.process.pid):.0f} MB once it has them."
            )


def history() -> None:
    """One station with a frame every 10 minutes and weekly lab results. Its models are pinned while it is filled."""
    print("| years | frames | store, MB | start, s | a lab result, ms | a refit, ms |\n" + "| --- " * 6 + "|")
    for years in (0, 1, 10):
        with tempfile.TemporaryDirectory() as name:
            save_models(Path(name) / "up.model", default_models(221))
            config = write_config(name, extra='[stations.up]\nmodel = "up.model"')
            with open_fleet(config) as fleet:
                figures = _fill(fleet, years) if years else (0, "", "")
            starts = []
            for _ in range(3):
                start = time.perf_counter()
                with ServiceProcess(config):
                    starts.append(time.perf_counter() - start)
            size = (Path(name) / "state" / FILE_NAME).stat().st_size / 1e6
            print(
                f"| {years} | {figures[0]:,} | {size:,.0f} | {min(starts):.2f} | {figures[1]} | {figures[2]} |"
            )


def _fill(fleet, years: int) -> tuple[int, str, str]:
    def steer(action: str) -> None:
        with fleet.transaction():
            execute(fleet, ModelAction("up", "cod", action))

    river = simulate_station(days=365 * years, interval="10min", seed=1, analytes=["cod"], campaign_days=0)
    shift, labs, lab_s = (now() - int(river.times[-1])) // DAY * DAY, list(river.labs), []
    steer("pin")
    for block in river.blocks(1000):
        spectra = replace(block, times=block.times + shift)
        take(fleet, Message(wire.topic("up", "spectrum"), wire.encode_frames(spectra, compact=True)))
        while labs and labs[0].time < block.times[-1]:
            result, start = labs.pop(0), time.perf_counter()
            take(fleet, lab_message(replace(result, time=result.time + shift)))
            lab_s.append(time.perf_counter() - start)
    steer("unpin")
    fitted = run_fit_task(fleet.new_fit_tasks()[-1]).model  # it takes in the results that came while pinned
    start = time.perf_counter()
    refit(fitted, fitted.samples)
    weekly = f"{1000 * (time.perf_counter() - start):.0f} ({len(fitted.samples)} samples)"
    return len(river.times), f"{1000 * np.median(lab_s[-20:]):.1f}", weekly


if __name__ == "__main__":
    for part in (fleets, outage, history):
        part()
        print()
