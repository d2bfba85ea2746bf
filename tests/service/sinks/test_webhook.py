import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.sinks import webhook
from streamproc.service.sinks.webhook import WebhookSink
from streamproc.store.database import SERVICE_ID
from streamproc.store.records import add_record, stations_with_alarm
from tests.support.alarms import check_alarms
from tests.support.fleet import open_fleet
from tests.support.service import write_config
from tests.support.sinks import drain, opened


@pytest.fixture
def hook(tmp_path, monkeypatch):
    """A receiver that refuses the alarms whose texts are in `refused`, and a store that feeds it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            server.taken += [text] * (text not in server.refused)
            self.send_response(400 if text in server.refused else 204)
            self.end_headers()

    monkeypatch.setattr(webhook, "_LONGEST_PAUSE_S", 0.0)
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.taken, server.refused = [], set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    section = f'[alarms]\ndisk_low_mb = 0\nwebhook = "http://127.0.0.1:{server.server_port}/"'
    with server, open_fleet(write_config(tmp_path, extra=section)) as server.fleet:
        server.sink = opened(WebhookSink, server.fleet)
        yield server
        server.shutdown()


def raise_alarms(hook, *alarms):
    for kind, active, text in alarms:
        add_record(hook.fleet.store, SERVICE_ID, Alarm(times.now(), kind, "", active, text))


def test_a_refused_alarm_holds_up_no_other_and_is_delivered_after_a_restart(hook):
    store, hook.refused = hook.fleet.store, {"a on"}
    raise_alarms(hook, ("a", True, "a on"), ("b", True, "b on"), ("a", False, "a off"))
    drain(hook.sink, store)
    assert hook.taken == ["b on", "a off"]
    assert "refused 1 alarm (HTTP 400)" in hook.sink.health()
    assert WebhookSink(hook.fleet.config).backlog(store) == 1

    hook.refused, restarted = set(), opened(WebhookSink, hook.fleet)
    drain(restarted, store)
    assert hook.taken[2:] == ["a on", "a off"]  # the receiver ends with the present state
    assert (restarted.health(), restarted.backlog(store)) == ("", 0)


def test_alarms_that_were_all_refused_arrive_once_each_and_in_order(hook, monkeypatch):
    monkeypatch.setattr(webhook, "_MOST_DEFERRED", 2)
    hook.refused = {"1", "2", "3"}
    raise_alarms(hook, ("a", True, "1"), ("a", False, "2"), ("b", True, "3"))
    drain(hook.sink, hook.fleet.store)
    assert (hook.sink.health(), hook.sink.backlog(hook.fleet.store)) == ("HTTP 400", 3)
    hook.refused = set()
    drain(opened(WebhookSink, hook.fleet), hook.fleet.store)
    assert hook.taken == ["3", "1", "2"]


def test_a_refused_alarm_raises_the_backlog_alarm_and_ends_in_quarantine(hook, monkeypatch):
    store, now, hook.refused = hook.fleet.store, times.now(), {"never"}
    monitor = AlarmMonitor(store, hook.fleet.config, now)
    raise_alarms(hook, ("a", True, "never"))
    for minutes in range(0, 25, 4):
        raise_alarms(hook, ("b", True, "other"))
        drain(hook.sink, store)
        check_alarms(monitor, now + minutes * times.MINUTE)
    assert stations_with_alarm(store, "webhook_backlog") == {SERVICE_ID}

    monkeypatch.setattr(times, "now", lambda: now + 8 * times.DAY)
    restarted = opened(WebhookSink, hook.fleet)
    drain(restarted, store)
    assert [json.loads(body)["text"] for body, _ in restarted.quarantined] == ["never"]
    assert restarted.health() == ""
