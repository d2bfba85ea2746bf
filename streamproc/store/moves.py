"""How far a station's move has come, as one store knows it. A move id names one move in both stores."""

from typing import Literal

from streamproc.store.database import Store

# The new store has it expected, then arrived. The old one has it awaited, then gone.
Stage = Literal["expected", "arrived", "awaited", "gone"]


def move_id(store: Store, stage: Stage, station: str) -> str | None:
    found: str | None = store.setting(f"{stage}:{station}")
    return found


def mark(store: Store, stage: Stage, station: str, move_id: str) -> None:
    store.set_setting(f"{stage}:{station}", move_id)


def unmark(store: Store, stage: Stage, station: str) -> None:
    store.forget_setting(f"{stage}:{station}")


def stations_at(store: Store, stage: Stage) -> set[str]:
    rows = store.sql.execute("SELECT name FROM settings WHERE name GLOB ?", (f"{stage}:*",))
    return {name.partition(":")[2] for (name,) in rows}


def encode_marker(station: str, move_id: str) -> bytes:
    """Tells the old service that the broker keeps a station's messages for another. An empty id cancels that."""
    return f"{station} {move_id}".encode()


def take_marker(store: Store, marker: bytes) -> None:
    station, _, offered = marker[:200].decode(errors="replace").partition(" ")
    if not offered or offered == move_id(store, "arrived", station):  # called off, or our own
        unmark(store, "awaited", station)
    elif store.has_station(station) and move_id(store, "gone", station) is None:
        mark(store, "awaited", station, offered)
