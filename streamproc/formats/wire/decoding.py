"""Reading inward messages."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar, cast

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from streamproc.domain import times
from streamproc.domain.analytes import standardise, unstated_form
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.grid import MAX_CHANNELS, Grid
from streamproc.domain.labs import Censored, LabResult, composite_end
from streamproc.domain.units import AbsorbanceUnit, per_metre_factor
from streamproc.formats.wire.messages import MAX_BATCH, MAX_MESSAGE_BYTES, Frame
from streamproc.formats.wire.sensors import SensorValues, decode_values

YEAR_2000 = 946_684_800 * times.SECOND
_PLANNED_DAYS = 180  # a winter out of the water fits, and a mistyped year does not
_FLOAT32 = np.dtype("<f4")
# Python and C write these words for a missing number. Strings are matched too, so that they are passed over.
_NOT_A_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(-?\b(?:NaN|nan|Infinity|inf)\b)', re.DOTALL)
_Name = Annotated[str, Meta(max_length=200)]
_S = TypeVar("_S")


class Envelope(Struct, kw_only=True, gc=False):
    """The options that a sender may add to any message."""

    receipt: _Name | None = None
    await_fits: bool = False


class _ClockFault(InputError):
    """A time that cannot be true."""


class Refusal(Struct, gc=False):
    reason: str
    misdated: bool = False  # it was refused for a time that cannot be true


class Item(Struct, gc=False):
    """One message, or one member of a batch."""

    content: Frame | SensorValues | LabResult | Event | Refusal
    envelope: Envelope
    payload: bytes | Raw
    sensors: SensorValues | None = None  # those that a frame carries, even if its spectrum is refused
    assumed_ion: bool = False  # a lab result of plain "nitrate" or "nitrite"


class _Steps(Struct):
    start: float
    step: float


class _Timed(Envelope, kw_only=True):
    time: datetime


class _Sensors(_Timed, kw_only=True):
    values: Raw


class _WithSensors(_Timed, kw_only=True):
    sensors: Raw = Raw()


class _JsonFrame(_WithSensors, kw_only=True):
    wavelengths: Raw
    absorbance: Annotated[list[float | None], Meta(max_length=MAX_CHANNELS)]
    unit: _Name | None = "abs/m"
    path_mm: float | None = None
    status: _Name | int | None = None
    serial: _Name | int | None = None


class _PackedFrame(_JsonFrame, kw_only=True):
    absorbance: bytes | list[float | None]  # type: ignore[assignment]


class _Lab(_Timed, kw_only=True):
    analyte: _Name
    value: float | None = None
    unit: _Name | None = None
    sample: _Name | int | None = None
    censored: Censored | None = None
    withdrawn: bool | None = None
    confirmed: bool | None = None
    end: datetime | None = None


class _Event(_Timed, kw_only=True):
    kind: EventKind
    text: Annotated[str, Meta(max_length=2000)] | None = None
    withdrawn: bool | None = None


def decode(kind: str, payload: bytes, now: int) -> list[Item]:
    """Read a message from an inward topic. Never raises: a bad member becomes a Refusal among the others."""
    payload = payload.removeprefix(BOM_UTF8)  # which Windows programs put before JSON
    # A MessagePack map or array starts with a byte that no JSON text does.
    packed = payload[:1] >= b"\x80"
    if len(payload) > MAX_MESSAGE_BYTES:
        refusal = Refusal(f"the message has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
        return [Item(refusal, Envelope(), payload)]
    items = _decode_members(kind, payload, packed, now)
    if type(items[0].content) is Refusal and not packed and len(items) == 1:
        mended = with_nulls(payload)
        if mended != payload:
            items = _decode_members(kind, mended, packed, now)
            if not _is_batch(payload, packed):
                items[0].payload = payload  # the quarantine keeps what was sent
    return items


def with_nulls(payload: bytes) -> bytes:
    """Put null for each NaN and Infinity, which JSON does not have."""
    return _NOT_A_NUMBER.sub(lambda found: b"null" if found[1] else found[0], payload)


def _decode_members(kind: str, payload: bytes, packed: bool, now: int) -> list[Item]:
    members: Sequence[bytes | Raw] = (payload,)
    if _is_batch(payload, packed):
        try:
            members = _parse(payload, list[Raw], packed)
            if not 1 <= len(members) <= MAX_BATCH:
                raise InputError(f"a batch holds 1 to {MAX_BATCH:,} members, not {len(members):,}")
        except InputError as error:
            return [Item(Refusal(str(error)), Envelope(), payload)]
    return [_decode_member(kind, member, packed, now) for member in members]


def check_clock(moment: int, now: int, kind: EventKind | None = None) -> int:
    """Refuse a time that cannot be true. `kind` is given for an event, since maintenance may be planned."""
    if kind in (EventKind.MAINTENANCE_START, EventKind.MAINTENANCE_END) and moment > now:
        if moment > now + _PLANNED_DAYS * times.DAY:
            raise InputError(f"maintenance can be planned up to {_PLANNED_DAYS} days ahead")
    elif not YEAR_2000 <= moment <= now + times.DAY:
        side = "before 2000" if moment < YEAR_2000 else "over a day ahead"
        raise _ClockFault(f"clock fault: the time is {side}")
    return moment


def _is_batch(payload: bytes, packed: bool) -> bool:
    if packed:
        return 0x90 <= payload[0] <= 0x9F or payload[0] in (0xDC, 0xDD)
    return payload.lstrip()[:1] == b"["


@cache
def _decoder(shape: Any, packed: bool) -> Any:
    return (msgspec.msgpack if packed else msgspec.json).Decoder(shape).decode


def _parse(payload: bytes | Raw, shape: type[_S], packed: bool) -> _S:
    try:
        parsed: _S = _decoder(cast(Hashable, shape), packed)(payload)
    except RecursionError:
        raise InputError("the message is nested too deeply") from None
    except (msgspec.DecodeError, ValueError, OverflowError) as error:
        raise InputError(f"malformed message: {str(error)[:300]}") from None
    return parsed


def _decode_member(kind: str, payload: bytes | Raw, packed: bool, now: int) -> Item:
    try:
        if kind == "spectrum":
            frame = _parse(payload, _PackedFrame if packed else _JsonFrame, packed)
            spectrum = _frame(frame, packed, now)
            sensors = decode_values(spectrum.time, frame.sensors, packed) if frame.sensors else None
            frame.absorbance = []  # or the envelope would keep its floats alive for the whole batch
            return Item(spectrum, frame, payload, sensors)
        if kind == "sensors":
            message = _parse(payload, _Sensors, packed)
            values = decode_values(_time(message, now), message.values, packed)
            if not values.names:
                raise InputError(values.problem or "values holds no sensor")
            return Item(values, message, payload)
        if kind == "lab":
            lab = _parse(payload, _Lab, packed)
            result = _lab_result(lab, now)
            assumed = unstated_form(lab.analyte, lab.unit or "") in ("no3", "no2")
            return Item(result, lab, payload, assumed_ion=assumed)
        if kind != "event":
            raise InputError(
                "the topic must be streamproc/<station>/spectrum, /sensors, /lab or /event, or one of the [[inputs]]"
            )
        event = _parse(payload, _Event, packed)
        content = Event(_time(event, now, event.kind), event.kind, event.text or "", bool(event.withdrawn))
        return Item(content, event, payload)
    except InputError as error:
        try:
            envelope = _parse(payload, Envelope, packed)
        except InputError:
            envelope = Envelope()
        sensors = _sensors_alone(payload, packed, now) if kind == "spectrum" else None
        return Item(Refusal(str(error), isinstance(error, _ClockFault)), envelope, payload, sensors)


def _sensors_alone(payload: bytes | Raw, packed: bool, now: int) -> SensorValues | None:
    try:
        frame = _parse(payload, _WithSensors, packed)
        return decode_values(_time(frame, now), frame.sensors, packed) if frame.sensors else None
    except InputError:
        return None


def _time(message: _Timed, now: int, kind: EventKind | None = None) -> int:
    if message.time.tzinfo is None:
        raise InputError("the time has no zone: end it with Z or an offset")
    return check_clock(times.from_datetime(message.time), now, kind)


def _frame(frame: _JsonFrame, packed: bool, now: int) -> Frame:
    values: Any = frame.absorbance
    if type(values) is list:
        values = np.fromiter(values, _FLOAT32, len(values)).tobytes()  # None becomes NaN
    channels, rest = divmod(len(values), 4)
    if rest or not 1 <= channels <= MAX_CHANNELS:
        raise InputError(f"absorbance must hold 1 to {MAX_CHANNELS:,} numbers (as bytes, 4 for each)")
    if frame.unit != "abs/m":
        values = (
            (np.frombuffer(values, _FLOAT32) * np.float64(_to_per_metre(frame))).astype(_FLOAT32).tobytes()
        )
    grid = _grid(bytes(frame.wavelengths), packed, channels)
    return Frame(_time(frame, now), grid, values, _text(frame.status), _text(frame.serial))


def _text(value: str | int | None) -> str:
    return "" if value is None else str(value)


def _to_per_metre(frame: _JsonFrame) -> float:
    unit = AbsorbanceUnit.PER_METRE if frame.unit is None else frame.unit.lower()
    if unit == AbsorbanceUnit.PER_METRE:
        return 1.0
    if unit != AbsorbanceUnit.AU:
        raise InputError(f"unit {frame.unit!r} is neither abs/m nor au")
    if frame.path_mm is None:
        raise InputError("unit au needs path_mm")
    return per_metre_factor(frame.path_mm)


def _grid(encoded: bytes, packed: bool, channels: int) -> Grid:
    if len(encoded) > 40 * channels + 200:  # too padded to be worth a place in the cache
        return _cached_grid.__wrapped__(encoded, packed, channels)
    return _cached_grid(encoded, packed, channels)


@lru_cache(maxsize=2048)
def _cached_grid(encoded: bytes, packed: bool, channels: int) -> Grid:
    shape: Any = _Steps | list[float]
    try:
        wavelengths = _parse(encoded, shape, packed)
    except InputError:
        raise InputError("wavelengths must be a list of numbers, or have a start and a step") from None
    if isinstance(wavelengths, _Steps):
        return Grid.regular(wavelengths.start, wavelengths.step, channels)
    if len(wavelengths) != channels:
        raise InputError(f"there are {len(wavelengths)} wavelengths but {channels} absorbance values")
    return Grid(wavelengths)


def _lab_result(lab: _Lab, now: int) -> LabResult:
    analyte, unit, factor = standardise(lab.analyte, lab.unit or "")
    value = 0.0 if lab.withdrawn else math.nan if lab.value is None else lab.value * factor
    if not math.isfinite(value):
        raise InputError("a lab result needs a finite value")
    marks = bool(lab.withdrawn), bool(lab.confirmed)
    if lab.end and lab.end.tzinfo is None:
        raise InputError("the end has no zone: end it with Z or an offset")
    start = _time(lab, now)
    end = composite_end(start, check_clock(times.from_datetime(lab.end), now) if lab.end else None)
    return LabResult(analyte, value, unit, start, _text(lab.sample), lab.censored or "", *marks, end)
