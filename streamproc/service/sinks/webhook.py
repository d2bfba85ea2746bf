"""Posting alarms to a URL."""

import logging
import urllib.error
import urllib.request
from http.client import HTTPException

from streamproc.domain.alarms import Alarm
from streamproc.formats.wire.announcements import encode_alarm
from streamproc.service.sinks.sink import Sink, SinkContext, Table, Undeliverable
from streamproc.store.database import Store
from streamproc.store.records import records_after

log = logging.getLogger(__name__)

_TIMEOUT_S = 10
_RECORDS = 1_000
_NEVER_TAKEN = (400, 413, 422)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, and the alarm would count as taken without its body."""

    def redirect_request(self, *_: object) -> None:
        return None


class WebhookSink(Sink):
    """The URL often holds a secret, so it appears in no message."""

    name, title = "webhook", "the webhook"

    @property
    def tables(self) -> tuple[Table, ...]:
        return ("records",) if self.config.alarms.webhook else ()

    def open(self, store: Store, context: SinkContext) -> None:
        super().open(store, context)
        assert self.config.alarms.webhook is not None
        self._url = self.config.alarms.webhook.get_secret_value()
        self._opener = urllib.request.build_opener(_NoRedirects)

    def deliver(self, store: Store) -> bool:
        records = records_after(store, self.cursors["records"], _RECORDS)
        for number, station, record in records:
            if isinstance(record, Alarm):
                self._post(encode_alarm(station, record))
            self.cursors["records"] = number
        return len(records) == _RECORDS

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
