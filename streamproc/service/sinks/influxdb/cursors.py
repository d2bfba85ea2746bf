"""How much of the store has reached InfluxDB."""

from streamproc.service.config import InfluxSection
from streamproc.store.database import Store


def cursor_name(settings: InfluxSection, table: str) -> str:
    """A cursor belongs to its destination, so a new server or bucket is sent everything."""
    return f"sent:{table}:{settings.url.rstrip('/')}:{settings.bucket}"


def last_sent(store: Store, settings: InfluxSection, table: str) -> int:
    saved = store.setting(cursor_name(settings, table))
    return store.first_id(table) - 1 if saved is None else int(saved)


def backlog(store: Store, settings: InfluxSection) -> int:
    """How many frames' readings are still to be sent."""
    return max(0, store.last_id("readings") - last_sent(store, settings, "readings"))
