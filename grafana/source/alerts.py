"""Grafana's alert rules. The service applies thresholds and hysteresis, so each rule only passes on its word."""

from grafana.source.panels import DATASOURCE, Json, query

_WINDOW_S = 300
_EXPRESSION = {"type": "__expr__", "uid": "__expr__"}

# For each of the `station` measurement's alarms: title, cause, severity, and what to do.
_STATION_RULES = {
    "station_silent": ("Station silent", "probe", "critical", "Check its power and its link."),
    "probe_fault": ("Probe fault", "probe", "critical", "The flagged readings give the reason."),
    "limit_exceeded": ("Limit exceeded", "river", "critical", "Take a grab sample to confirm it."),
    "cleaning_due": ("Cleaning due", "probe", "warning", "Clean the window, and record the cleaning."),
    "unusual_spectrum": ("Unusual water", "river", "warning", "A grab sample now would help."),
    "drift": ("Model drifting", "model", "warning", "It re-tunes itself; more lab results speed that up."),
    "lab_overdue": ("Lab result overdue", "model", "warning", "Take a sample, or enter the results."),
}


def _rule(
    name: str, title: str, text: str, test: tuple[str, float], labels: Json, notes: Json, wait: str = "0s"
) -> Json:
    condition = {"evaluator": {"type": test[0], "params": [test[1]]}}
    models = {
        "A": query(text),
        "B": {"datasource": _EXPRESSION, "type": "reduce", "expression": "A", "reducer": "last"},
        "C": {"datasource": _EXPRESSION, "type": "threshold", "expression": "B", "conditions": [condition]},
    }
    return {
        "uid": f"streamproc-{name}",
        "title": title,
        "condition": "C",
        "data": [
            {
                "refId": ref,
                "datasourceUid": model["datasource"]["uid"],
                "relativeTimeRange": {"from": _WINDOW_S * (model["datasource"] == DATASOURCE), "to": 0},
                "model": {"refId": ref} | model,
            }
            for ref, model in models.items()
        ],
        "for": wait,
        # When the service or InfluxDB is down one rule says so, and the others neither fire nor resolve.
        "noDataState": "KeepLast",
        "execErrState": "KeepLast",
        "labels": labels,
        "annotations": notes,
    }


def _station_rule(field: str, title: str, cause: str, severity: str, advice: str) -> Json:
    text = f'SELECT last("{field}") FROM "station" WHERE $timeFilter GROUP BY "station"'
    notes = {"summary": f"{{{{ $labels.station }}}}: {title.lower()}", "description": advice}
    return _rule(field, title, text, ("gt", 0), {"cause": cause, "severity": severity}, notes)


def _service_rule(
    name: str,
    title: str,
    selection: str,
    test: tuple[str, float],
    severity: str,
    advice: str,
    wait: str = "0s",
) -> Json:
    text = f'SELECT {selection} FROM "service" WHERE $timeFilter'
    labels, notes = {"cause": "service", "severity": severity}, {"summary": title, "description": advice}
    return _rule(name, title, text, test, labels, notes, wait)


_STATUS = "`streamproc status` says what is wrong."
_SERVICE_RULES = [
    _service_rule(
        "down", "No report from the service", 'count("healthy")', ("lt", 1), "critical", _STATUS, "2m"
    )
    | {"noDataState": "Alerting", "execErrState": "Alerting"},
    _service_rule("unhealthy", "Service in trouble", 'last("healthy")', ("lt", 1), "critical", _STATUS, "2m"),
    _service_rule(
        "disk_low",
        "Disk low",
        'last("disk_low")',
        ("gt", 0),
        "critical",
        "Free some room, or set keep_frames.",
    ),
    _service_rule(
        "backlog", "InfluxDB is behind", 'last("influxdb_backlog")', ("gt", 0), "warning", "Nothing is lost."
    ),
    _service_rule(
        "quarantine",
        "Messages are being quarantined",
        'spread("quarantined")',
        ("gt", 0),
        "warning",
        "`streamproc quarantine` shows why.",
    ),
]

RULES = {
    "apiVersion": 1,
    "groups": [
        {"orgId": 1, "name": name, "folder": "streamproc", "interval": "1m", "rules": rules}
        for name, rules in {
            "stations": [_station_rule(field, *rule) for field, rule in _STATION_RULES.items()],
            "service": _SERVICE_RULES,
        }.items()
    ],
}
