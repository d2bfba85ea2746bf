"""`streamproc status`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamproc.cli.listing import plain, print_json, print_rows
from streamproc.cli.station_options import CONFIG_FILE, AnyStation, AsJson, ConfigPath, open_config
from streamproc.domain.times import format_duration, format_time, now

if TYPE_CHECKING:
    from streamproc.service.status import Status
    from streamproc.station.summary import AnalyteSummary

_TIMES = ("time", "started", "newest", "heard")


def command(
    config_path: ConfigPath = CONFIG_FILE,
    station: AnyStation = None,
    check: Annotated[bool, typer.Option(help="Try the broker and InfluxDB by a round trip.")] = True,
    as_json: AsJson = False,
) -> None:
    """Show the service, its servers and each station. Exits with 1 if a round trip or a worker fails."""
    import msgspec

    from streamproc.service.status import read_status

    status = read_status(open_config(config_path), station, check)
    if as_json:
        print_json({"running": status.vitals is not None} | _spell_times(msgspec.to_builtins(status)))
    else:
        _print_service(status)
        _print_stations(status)
    vitals = status.vitals
    if any(status.round_trips.values()) or (vitals and (vitals.dead_workers or vitals.store_problem)):
        raise typer.Exit(1)


def _spell_times(content: Any) -> Any:
    if isinstance(content, dict):
        return {
            name: format_time(value) if name in _TIMES and isinstance(value, int) else _spell_times(value)
            for name, value in content.items()
        }
    return [_spell_times(value) for value in content] if isinstance(content, list | tuple) else content


def _print_service(status: "Status") -> None:
    lines = {"service": "stopped"}
    if vitals := status.vitals:
        lines["service"] = f"running for {format_duration(now() - vitals.started)}"
        lines["service"] += f", {vitals.fits_pending} fits pending" * bool(vitals.fits_pending)
        lines["service"] += "".join(f"; DEAD: {worker}" for worker in vitals.dead_workers)
        lines["broker"] = f"{vitals.broker}: {vitals.broker_problem or 'subscribed'}"
        lines["influxdb"], lines["store"] = vitals.influxdb_problem, vitals.store_problem
    for server, problem in status.round_trips.items():
        verdict = f"round trip FAILED: {problem}" if problem else "round trip passed"
        lines[server] = f"{lines[server]}; {verdict}" if lines.get(server) else verdict
    lines["counts"] = ", ".join(
        f"{name.replace('_', ' ')} {count:,}" for name, count in status.counts.items()
    )
    for name, text in lines.items():
        if text:
            print(f"{name:9}{plain(text)}")


def _print_stations(status: "Status") -> None:
    rows: list[dict[str, object]] = []
    for station in status.stations:
        heard = "never" if station.heard is None else f"{format_duration(now() - station.heard)} ago"
        head = {"station": station.name, "frames": f"{station.frames:,}", "heard": heard}
        for analyte in station.analytes or (None,):
            reading = station.readings.get(analyte.analyte) if analyte else None
            rows.append(
                head
                | {
                    "analyte": analyte and analyte.analyte,
                    "value": reading and reading.value,
                    "unit": analyte and analyte.unit,
                    "flag": reading and reading.flag.name.lower(),
                    "model": analyte and analyte.model,
                    "note": "; ".join(
                        filter(None, [reading.reason if reading else "", *describe_analyte(analyte)])
                    ),
                }
            )
            head = dict.fromkeys(head, "")
    print()
    print_rows(rows, empty="No station has been heard from yet.")
    alarms = [("service", alarm) for alarm in status.alarms]
    alarms += [(station.name, alarm) for station in status.stations for alarm in station.alarms]
    if alarms:
        print()
        print_rows(
            {
                "alarm": alarm.kind,
                "at": name,
                "analyte": alarm.analyte,
                "since": format_time(alarm.time),
                "why": alarm.text,
            }
            for name, alarm in alarms
        )


def describe_analyte(analyte: "AnalyteSummary | None") -> list[str]:
    if analyte is None:
        return ["no model and no lab results yet; its frames are kept"]
    states = {
        f"needs {analyte.needed} more lab results": analyte.needed,
        "pinned": analyte.pinned,
        "drifting": analyte.drifting,
        f"{analyte.fitting} under way": analyte.fitting,
    }
    return [words for words, holds in states.items() if holds]
