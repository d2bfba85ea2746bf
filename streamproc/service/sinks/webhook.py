"""Posting alarms to a URL."""

import logging
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path

from streamproc.domain.alarms import Alarm
from streamproc.formats.wire.announcements import encode_alarm
from streamproc.service.sinks.sink import Sink, Undeliverable
from streamproc.store import journal
from streamproc.store.database import Store

log = logging.getLogger(__name__)

CURSOR = "sent:records:webhook"
_TIMEOUT_S = 10
_RECORDS = 1_000
_NEVER_TAKEN = (400, 413, 422)


class _StayPut(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, and the alarm would count as taken without its body."""

    def redirect_request(self, *_: object) -> None:
        return None


class WebhookSink(Sink):
    """The URL often holds a secret, so it appears in no message."""

    def __init__(self, store: Store, state_dir: Path, url: str) -> None:
        super().__init__("the webhook", state_dir, {CURSOR: store.cursor_from_now(CURSOR, "records")})
        self._url, self._opener = url, urllib.request.build_opener(_StayPut)

    def deliver(self, store: Store) -> bool:
        entries = journal.entries_after(store, self.cursors[CURSOR], _RECORDS)
        for number, station, record in entries:
            if isinstance(record, Alarm):
                self._post(encode_alarm(station, record))
            self.cursors[CURSOR] = number
        return len(entries) == _RECORDS

    def _post(self, body: bytes) -> None:
        request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
        try:
            self._opener.open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            if error.code not in _NEVER_TAKEN:
                raise Undeliverable(f"HTTP {error.code}") from None
            log.error("the webhook rejects an alarm with HTTP %d; later ones go on", error.code)
        except (OSError, HTTPException) as error:
            raise Undeliverable(
                f"cannot reach it: {getattr(error, 'reason', type(error).__name__)}"
            ) from None
