"""The service itself: is it up, keeping up, and has it room."""

from grafana.source.page import dashboard
from grafana.source.panels import Json, chart, column, query, stat, steps, table, words
from grafana.source.shared_parts import RECENT, TIME_COLUMN

_HEALTH = [
    *words({1: ("up", "green"), 0: ("in trouble", "red")}),
    {"type": "special", "options": {"match": "null", "result": {"text": "no report", "color": "red"}}},
]


def _now(title: str, about: str, field: str, **standard: object) -> Json:
    return stat(title, about, f'SELECT last("{field}") FROM "service" WHERE {RECENT}', 4, **standard)


def _history(title: str, about: str, selection: str, unit: str = "short") -> Json:
    text = f'SELECT {selection} FROM "service" WHERE $timeFilter GROUP BY time($__interval) fill(none)'
    return chart(title, about, (12, 8), [query(text)], unit=unit, min=0) | {"interval": "1m"}


def _rates(**counters: str) -> str:
    return ", ".join(
        f'non_negative_derivative(last("{field}"), 1m) AS "{name}"' for field, name in counters.items()
    )


DASHBOARD = dashboard(
    "service",
    "24h",
    [
        _now(
            "Service",
            "Subscribed, writing its store, and with every worker alive.",
            "healthy",
            mappings=_HEALTH,
        ),
        _now("Up for", "Since its last start.", "uptime", unit="s", decimals=0),
        _now("Frames stored", "Ever.", "frames", unit="short"),
        _now(
            "Quarantined",
            "Messages set aside, ever. `streamproc quarantine` shows why.",
            "quarantined",
            thresholds=steps("green", (1, "orange")),
        ),
        _now(
            "Broker sessions lost",
            "Times that the broker forgot the service's queue. Frames not sent by a gateway may then be missing.",
            "sessions_lost",
            thresholds=steps("green", (1, "orange")),
        ),
        _now("Disk free", "Where the store is.", "free_bytes", unit="bytes"),
        _history(
            "Intake",
            "A minute. Repeats are frames sent again, and do no harm.",
            _rates(frames="frames", repeats="repeats", quarantined="quarantined"),
        ),
        _history(
            "Waiting",
            "Frames whose readings InfluxDB has yet to get, and fits not finished.",
            'max("backlog") AS "frames for InfluxDB", max("fits_pending") AS "fits"',
        ),
        _history("Store", "The size of its file.", 'max("store_bytes") AS "store"', "bytes"),
        _history("Room", "Free on the store's disk.", 'min("free_bytes") AS "free"', "bytes"),
        table(
            "Problems",
            "What was wrong at each report that was not healthy.",
            (12, 8),
            [
                'SELECT "problem" FROM "service" WHERE "healthy" = 0 AND $timeFilter '
                "ORDER BY time DESC LIMIT 100"
            ],
            {"Time": TIME_COLUMN, "problem": column("Problem")},
            "None in this period",
        ),
        table(
            "The service's alarms",
            "Disk and backlog alarms, going on and off.",
            (12, 8),
            [
                'SELECT "kind", "text" FROM "alarm" WHERE "station" = \'@service\' AND $timeFilter '
                "ORDER BY time DESC LIMIT 100"
            ],
            {"Time": TIME_COLUMN, "kind": column("Alarm", 160), "text": column("Text")},
            "None in this period",
        ),
    ],
)
