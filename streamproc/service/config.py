"""The service's configuration file."""

import ipaddress
import socket
from dataclasses import fields
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PrivateAttr, SecretStr, field_validator, model_validator

from streamproc.domain.station_id import check_station_id
from streamproc.domain.times import DAY, HOUR
from streamproc.formats.read_options import find_zone
from streamproc.runtime.config_file import (
    Address,
    ConfigFile,
    Duration,
    Offset,
    RelativePath,
    Section,
    ZoneName,
    load_config_file,
)
from streamproc.runtime.mqtt.settings import BrokerSection
from streamproc.service.input_config import InputSection, check_apart
from streamproc.service.notify_config import NotifySection, name_destinations
from streamproc.station.alarms.limit_table import read_limits
from streamproc.station.sensors.thresholds import Thresholds, read_sensor_checks
from streamproc.station.settings import StationSettings

_SILENT_AFTER = 2 * HOUR  # twice the longest usual interval between frames
_SHORTEST_KEEP = 30 * DAY  # a lab result must still find its frames


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_web_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("must look like http://host:port or https://host")
    if parts.username or parts.password:
        raise ValueError("must not hold a user or password")
    return url


def _check_name(name: str) -> str:
    if not name.strip() or name.splitlines() != [name] or any(character < " " for character in name):
        raise ValueError("must be one line of text")
    return name.strip()


class MqttSection(BrokerSection):
    listen: Address = Field("127.0.0.1:1883")  # type: ignore[assignment]  # the embedded broker's
    client_id: str | None = None
    window: int = Field(20_000, ge=1, le=65_535)
    subscribe: Literal["all", "configured"] = "all"
    publish_readings: bool = False

    @field_validator("listen")
    @classmethod
    def _stay_on_loopback(cls, address: tuple[str, int]) -> tuple[str, int]:
        if not is_loopback(address[0]) or ":" in address[0]:
            raise ValueError("the embedded broker has no passwords, so it listens on 127.0.0.1 only")
        return address


class InfluxSection(Section):
    url: Annotated[str, AfterValidator(_check_web_url)] = "http://127.0.0.1:8086"
    bucket: str = Field("water", min_length=1)
    api: Literal["v1", "v2"] = "v2"
    org: str = "streamproc"
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: RelativePath | None = None
    service: str | None = Field(None, pattern=r"^[\w.-]{1,64}$")  # this service's name in a shared bucket
    compare: bool = True

    @field_validator("token")
    @classmethod
    def _fit_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not (token.get_secret_value().isascii() and token.get_secret_value().isprintable()):
            raise ValueError("has a line break or another character that no token has")
        return token


class ConsoleSection(Section):
    listen: Address = Field("127.0.0.1:8050")  # type: ignore[assignment]
    password: SecretStr | None = None
    url: Annotated[str, AfterValidator(_check_web_url)] | None = None  # as people reach it, for links

    @property
    def link(self) -> str:
        host, port = self.listen
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        return (self.url or f"http://{host}:{port}").rstrip("/")

    @field_validator("password")
    @classmethod
    def _resist_guessing(cls, password: SecretStr | None) -> SecretStr | None:
        if password is not None and len(password) < 8:
            raise ValueError("must have at least 8 characters")
        return password


class AlarmsSection(Section):
    webhook: SecretStr | None = None
    disk_low_mb: int = Field(1000, ge=0)

    @field_validator("webhook")
    @classmethod
    def _check_webhook(cls, url: SecretStr | None) -> SecretStr | None:
        return url and SecretStr(_check_web_url(url.get_secret_value()))


class BackupsSection(Section):
    every: Annotated[Offset, Field(ge=0)] = Field("1d")  # type: ignore[assignment]  # "0" for none
    keep: int = Field(2, ge=1)
    folder: RelativePath | None = None  # left out: `backups` in the state folder


class FitsSection(Section):
    workers: int = Field(1, ge=1, le=256)
    niceness: int = Field(10, ge=0, le=19)
    timeout: Duration = Field("15min")  # type: ignore[assignment]


class StationSection(Section):
    """A key that is left out comes from [defaults], and then from StationSettings."""

    name: Annotated[str, Field(max_length=100), AfterValidator(_check_name)] | None = None
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    retired: bool | None = None
    timezone: ZoneName | None = None
    interval: Duration | None = None
    network: Annotated[bool | str, Field(union_mode="left_to_right")] | None = None
    model: RelativePath | None = None
    provisional: bool | None = None
    silent_after: Annotated[Offset, Field(ge=0)] | None = None
    limits: dict[str, Any] | None = None
    sensor_checks: dict[str, dict[str, Any]] | None = None
    accuracy: dict[str, float | str] | None = None
    pairing_window: Offset | None = None
    clock_offset: Offset | None = None
    max_lag: Offset | None = None
    seed: int | None = None
    recipe: str | None = None
    recipe_settings: dict[str, Any] | None = None
    retune: bool | None = None
    predictors: bool | list[str] | None = None
    min_samples: int | None = None
    max_samples: int | None = None
    samples_per_month: int | None = None
    lab_overdue: Offset | None = None

    @property
    def settings(self) -> StationSettings:
        given = self.model_dump(
            include={field.name for field in fields(StationSettings)} - {"limits"}, exclude_none=True
        )
        return StationSettings(**given, limits=read_limits(self.limits or {}))

    @property
    def sensor_thresholds(self) -> dict[str, Thresholds]:
        return read_sensor_checks(self.sensor_checks or {})

    @property
    def zone(self) -> tzinfo:
        return find_zone(self.timezone) if self.timezone else UTC

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither")
        return self


class Config(ConfigFile):
    """A service has one, which all its parts share and which a reload changes in place.

    So read the RELOADED keys at each use. What is worked out from them is good only while `generation` stays.
    """

    RELOADED: ClassVar = ("stations", "defaults", "notify", "inputs", "keep_frames", "max_stations")

    state_dir: RelativePath = Path("state")
    max_stations: int = Field(10_000, ge=1)
    keep_frames: Duration | None = None
    mqtt: MqttSection = Field(default_factory=MqttSection)
    influxdb: InfluxSection | None = None
    console: ConsoleSection = Field(default_factory=ConsoleSection)
    alarms: AlarmsSection = Field(default_factory=AlarmsSection)
    backups: BackupsSection = Field(default_factory=BackupsSection)
    inputs: tuple[InputSection, ...] = ()
    notify: tuple[NotifySection, ...] = ()
    fits: FitsSection = Field(default_factory=FitsSection)
    defaults: StationSection = Field(default_factory=StationSection)
    stations: dict[Annotated[str, AfterValidator(check_station_id)], StationSection] = Field(
        default_factory=dict
    )

    _origin: tuple[Path, bytes] | None = PrivateAttr(None)
    _generation: int = PrivateAttr(0)

    @property
    def origin(self) -> tuple[Path, bytes] | None:
        """The file that it was read from, and what that held."""
        return self._origin

    @property
    def generation(self) -> int:
        return self._generation

    @classmethod
    def read(cls, path: Path, source: bytes) -> Self:
        config = load_config_file(cls, path, source)
        config._origin = path.absolute(), source
        return config

    def adopt(self, newer: "Config") -> None:
        """Take the RELOADED keys in one step, so that no thread sees only some of them."""
        vars(self).update({key: getattr(newer, key) for key in self.RELOADED})
        self._origin = newer.origin
        self._generation += 1

    @property
    def destinations(self) -> dict[str, NotifySection]:
        return name_destinations(self.notify)

    def station(self, name: str) -> StationSection:
        """Give a station's own keys, with the defaults for those that it leaves out."""
        own = self.stations.get(name)
        return self.defaults.model_copy(update=own.model_dump(exclude_none=True)) if own else self.defaults

    def serves(self, name: str) -> bool:
        return self.mqtt.subscribe == "all" or name in self.stations

    def network(self, name: str) -> str:
        """A key that the stations of one network share."""
        given = self.stations.get(name, self.defaults).network, self.defaults.network
        network = next((one for one in given if one is not None), True)
        return f"station {name}" if network is False else "all" if network is True else f"network {network}"

    def is_retired(self, name: str) -> bool:
        return bool(self.stations.get(name, self.defaults).retired)

    def label(self, name: str) -> str:
        """Give a station as people know it, such as "Old weir (weir)", or its id if it has no name."""
        known_as = self.stations.get(name, self.defaults).name
        return f"{known_as} ({name})" if known_as else name

    def silent_after(self, name: str) -> int:
        """How long a station may send nothing before its alarm goes on, or 0 if it never should."""
        if not self.serves(name) or self.is_retired(name):
            return 0
        own = self.stations.get(name, self.defaults)
        usual = max(_SILENT_AFTER, 2 * (own.interval or self.defaults.interval or 0))
        given = own.silent_after, self.defaults.silent_after
        return next((limit for limit in given if limit is not None), usual)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.keep_frames is not None and self.keep_frames < _SHORTEST_KEEP:
            raise ValueError("keep_frames: must be at least 30d, so that a late lab result finds its frames")
        if self.mqtt.subscribe == "configured" and not self.stations:
            raise ValueError('mqtt.subscribe is "configured", but there is no [stations.<id>]')
        check_apart(self.inputs)
        for key in ("name", "latitude", "retired"):
            if getattr(self.defaults, key) is not None:
                raise ValueError(f"defaults.{key}: it belongs to one station; put it under [stations.<id>]")
        for name in ("", *self.stations):
            try:
                section = self.station(name)
                _ = section.settings, section.sensor_thresholds
            except ValueError as error:
                raise ValueError(f"{f'stations.{name}' if name else 'defaults'}: {error}") from None
        return self


def load_config(path: Path) -> Config:
    return Config.read(path, path.read_bytes())
