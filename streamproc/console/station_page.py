"""One station: its state, its readings against the lab, and the history of its models."""

import re
import time
import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamproc.console import station_charts
from streamproc.console.alarms import alarm_context
from streamproc.console.fleet_page import RECENT_IMPORTS, RECENT_REFUSALS
from streamproc.console.lab_list import lab_list
from streamproc.console.rendering import base_context, render
from streamproc.console.review import review_context
from streamproc.console.station_series import published_series, record_series
from streamproc.console.station_status import leading_analyte, leading_sensor, sensor_readings, status_cards
from streamproc.console.station_view import SPANS, View, read_view
from streamproc.console.zones import station_zone
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event
from streamproc.domain.flags import explain
from streamproc.domain.records import Decision, DecisionKind, DriftStatus, LabRecord, LabState
from streamproc.domain.references import NEIGHBOUR
from streamproc.domain.times import DAY, now
from streamproc.record.series import Key
from streamproc.service.admin.model_history import outdated_models
from streamproc.service.config import Config
from streamproc.service.health.overview import StationOverview, overviews
from streamproc.service.station_record import open_record
from streamproc.station.quality.visits import logged_visits
from streamproc.store.audit import entries_about, entries_behind
from streamproc.store.database import StationRow, Store
from streamproc.store.history import StoredHistory
from streamproc.store.imports import list_imports, next_number
from streamproc.store.models import Version, model_versions
from streamproc.store.quarantine import latest_undismissed
from streamproc.store.readings import last_revision

_LISTED = 100  # rows of each list; the commands print them all
_MOST_RECORDS = 3_000


def find_station(store: Store, name: str) -> StationRow:
    if name.startswith("@") or not store.has_station(name):
        raise HTTPException(404, f"There is no station {name[:80]!r}.")
    return store.station(name)


def station_page(request: Request) -> Response:
    service = request.app.state.service
    with Store(service.config.state_dir) as store, store.transaction():
        row = find_station(store, request.path_params["station"])
        history, base = StoredHistory(store, row.name), base_context(service, store)
        (station,) = overviews(store, service.config, [row])
        # A page that polls is drawn again only when something has changed, or its ages have grown by a minute.
        shown = (
            station,
            store.last_id("records"),
            store.last_id("quarantine"),
            history.marks(),
            store.last_id("audit"),
            last_revision(store, history.id),
            next_number(store),
            base["problems"],
            base["stalled"],
            int(time.time()) // 60,
        )
        tag = f'"{zlib.crc32(repr(shown).encode(errors="replace"))}"'
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers={"etag": tag})
        content = _content(history, service.config, station, request.query_params)
    response = render("station.html", zone=station_zone(service.config, row.name), **content, **base)
    response.headers["etag"] = tag
    return response


def _content(
    history: StoredHistory, config: Config, station: StationOverview, query: Mapping[str, str]
) -> dict[str, Any]:
    store, settings = history.store, config.station(station.name).settings
    zone, sensors = station_zone(config, station.name), sensor_readings(station, settings.limits)
    asked = next((one for one in station.analytes if one.analyte == query.get("analyte")), None)
    chosen = asked or leading_analyte(station)
    analyte, unit = (chosen.analyte, chosen.unit) if chosen else ("", "")
    sensor = (
        query["sensor"]
        if query.get("sensor") in sensors
        else ""
        if asked
        else leading_sensor(station, sensors)
    )
    view = read_view(
        query, history, zone, analyte, sensor, sensors[sensor].time if sensor else station.newest
    )
    start, end = view.start, view.end

    def own(records: list[LabRecord]) -> list[LabRecord]:
        return [record for record in records if record.result.analyte == analyte]

    all_labs = history.records(LabRecord, limit=_MOST_RECORDS)
    checked = {
        one.result.analyte for one in all_labs if one.state is LabState.PAIRED and one.residual is not None
    }
    labs = own(all_labs if len(all_labs) < _MOST_RECORDS else history.records(LabRecord))
    decisions = [
        one for one in history.records(Decision, limit=_MOST_RECORDS) if one.analyte in (analyte, "")
    ]
    drift = [one for one in history.records(DriftStatus, limit=50) if one.analyte == analyte]
    shown_labs = own(history.records(LabRecord, start, end, _MOST_RECORDS))
    unit = unit or (labs[-1].result.unit if labs else "")
    shown_unit = station.sensors[sensor].unit if sensor else unit
    trend = _trend(history, config, view, shown_unit, shown_labs, decisions)
    frames = history.frames(station.newest, station.newest) if station.newest is not None else []
    figures = {
        "trend": station_charts.trend(trend, zone, (start, end)),
        "residuals": station_charts.residuals(shown_labs, unit, zone, (start, end)),
        "spectrum": station_charts.spectrum(frames[0].spectra) if frames else None,
    }
    routine = query.get("refits") == "all"
    listed = _listed_decisions(decisions, routine)
    versions = {one.model: one for one in model_versions(store, history.id) if one.analyte == analyte}
    shown_models = {one.model for one in listed} | ({chosen.model, chosen.previous} if chosen else set())
    return {
        "station": station,
        "status_cards": status_cards(station, sensors, checked),
        "chosen": chosen,
        "unit": unit,
        "min_samples": settings.min_samples,
        "spans": SPANS,
        "view": view,
        "sensors": sensors,
        "stale_before": now() - (config.silent_after(station.name) or DAY),
        "rolled_up": trend.series.rolled_up,
        "figures": figures,
        "frame_checks": explain(int(frames[0].checks[0]))[1] if frames else "",
        "labs": lab_list(store, station.name, labs, zone, query),
        "queried": sum(lab.state is LabState.QUERIED for lab in labs),
        "imports": list_imports(store, history.id, RECENT_IMPORTS),
        "refused": latest_undismissed(store, station.name, RECENT_REFUSALS),
        "drift": drift[-1] if drift else None,
        "versions": versions,
        "remarks": _remarks(history, chosen.model) if chosen and chosen.model in versions else "",
        "outdated": outdated_models(history, config, shown_models & versions.keys()),
        "decisions": listed,
        "authors": {one.number: entries_about(store, station.name, one) for one in listed},
        "causes": {one.number: entries_behind(store, station.name, one) for one in listed},
        "neighbour": NEIGHBOUR,
        "with_versions": partial(_with_versions, versions),
        **alarm_context(store, station.name),
        **review_context(history, view),
        "routine": routine,
        "events": history.records(Event, limit=_LISTED)[::-1],
    }


def _trend(
    history: StoredHistory,
    config: Config,
    view: View,
    unit: str,
    labs: list[LabRecord],
    decisions: list[Decision],
) -> station_charts.TrendParts:
    store, start, end = history.store, view.start, view.end
    key: Key = ("sensor" if view.sensor else "analyte", view.name)
    station = store.station_name(history.id)
    section, published = config.station(station), published_series(store, history.id, key, start, end)
    events = [one for one in history.records(Event, start, end, _MOST_RECORDS) if not one.withdrawn]
    marks = [one for one in history.marks() if not one.undone and one.concerns(view.name)]
    return station_charts.TrendParts(
        series=record_series(open_record(store, config, station), key, start, end)
        if view.of_record
        else published,
        behind=published if view.of_record else None,
        unit=unit,
        is_sensor=bool(view.sensor),
        interval=section.interval,
        labs=[] if view.sensor else labs,
        limits=[limit for limit in section.settings.limits if limit.analyte == view.name],
        events=[*events, *(one for one in decisions if start <= one.time <= end and not view.sensor)],
        visits=[one for one in logged_visits(history.events()) if one.start < end and start < one.end],
        marks=[one for one in marks if one.overlaps(start, end)],
    )


def _with_versions(versions: Mapping[str, Version], text: str) -> str:
    """The station's own words name a model by its id."""
    return re.sub(
        r"[\w-]+",
        lambda word: f"version {versions[word[0]].version}" if word[0] in versions else word[0],
        text,
    )


def _remarks(history: StoredHistory, model_id: str) -> str:
    """The page must open even if the model is damaged."""
    try:
        model = history.model(model_id)
    except InputError:
        return ""
    return model.remarks


def _listed_decisions(decisions: list[Decision], routine: bool) -> list[Decision]:
    """Give the newest first. Each lab result brings a refit, so only the last refit is listed unless `routine`."""
    newest = sorted(decisions, key=lambda decision: -decision.number)
    last_refit = next((one for one in newest if one.kind is DecisionKind.REFITTED), None)
    listed = [one for one in newest if routine or one.kind is not DecisionKind.REFITTED or one is last_refit]
    return listed[:_LISTED]
