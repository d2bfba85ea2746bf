"""A scenario: named stations, from a TOML file or one of the built-in ones."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from streamproc.domain.errors import InputError
from streamproc.domain.station_id import check_station_id
from streamproc.domain.times import to_datetime
from streamproc.runtime.config_file import Section, load_config_file
from streamproc.simulation.site import MAX_FRAMES, Site

MAX_STATIONS = 10_000
_MAX_FILE_BYTES = 4 << 20
_BUILT_IN = Path(__file__).with_name("scenarios")


@dataclass(frozen=True)
class Scenario:
    sites: dict[str, Site]  # by station id

    @property
    def first_time(self) -> int:
        return min(site.first_time for site in self.sites.values())

    @property
    def last_time(self) -> int:
        """No frame, sample or event is later."""
        return max(site.last_time for site in self.sites.values())

    def starting_at(self, time: int) -> "Scenario":
        """The same rivers under other dates."""
        shift = time - self.first_time
        sites = {}
        for name, site in self.sites.items():
            sites[name] = site.model_copy(update={"start": to_datetime(site.first_time + shift)})
        return Scenario(sites)

    def ending_at(self, time: int) -> "Scenario":
        return self.starting_at(time - (self.last_time - self.first_time))


class _Group(Site):
    count: Annotated[int, Field(ge=1, le=MAX_STATIONS)] | None = None


class _File(Section):
    stations: dict[Annotated[str, AfterValidator(check_station_id)], _Group]

    @model_validator(mode="before")
    @classmethod
    def _share_settings(cls, content: dict[str, Any]) -> dict[str, Any]:
        shared = dict(content)
        stations = shared.pop("stations", None) or {"river": {}}
        if isinstance(stations, dict):
            stations = {
                name: shared | own if isinstance(own, dict) else own for name, own in stations.items()
            }
        return {"stations": stations}

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        groups = self.stations.values()
        if (count := sum(group.count or 1 for group in groups)) > MAX_STATIONS:
            raise ValueError(f"there are {count:,} stations; the limit is {MAX_STATIONS:,}")
        if (frames := sum((group.count or 1) * group.frames for group in groups)) > MAX_FRAMES:
            raise ValueError(f"the stations have {frames:,} frames in all; the limit is {MAX_FRAMES:,}")
        return self


def built_in_scenarios() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_scenario(source: Path | str, seed: int | None = None) -> Scenario:
    """A file, or a built-in scenario by name. A seed, the file's or this one, is mixed with each id."""
    path = Path(source)
    if not path.is_file():
        if str(source) not in built_in_scenarios():
            names = ", ".join(built_in_scenarios())
            raise InputError(f"{source}: no such scenario: give a TOML file, or one of {names}")
        path = _BUILT_IN / f"{source}.toml"
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path}: too large for a scenario; the limit is {_MAX_FILE_BYTES >> 20} MB")
    sites: dict[str, Site] = {}
    for name, group in load_config_file(_File, path).stations.items():
        numbered = [f"{name}-{number + 1:0{len(str(group.count))}}" for number in range(group.count or 0)]
        for station in map(check_station_id, numbered or [name]):
            if station in sites:
                raise InputError(f"{path}: two stations are called {station}: rename one")
            own = (group.seed if seed is None else seed) << 32 | zlib.crc32(station.encode())
            sites[station] = group.model_copy(update={"seed": own})
    return Scenario(sites)
