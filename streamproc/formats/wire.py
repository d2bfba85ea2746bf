"""MQTT topics and messages, in JSON and in MessagePack."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from streamproc.domain import times
from streamproc.domain.analytes import standardise
from streamproc.domain.arrays import Times
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.grid import MAX_CHANNELS, Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra
from streamproc.domain.units import AbsorbanceUnit, per_metre_factor
from streamproc.formats.short_decimals import short_decimals

MAX_MESSAGE_BYTES = 2_000_000  # Mosquitto 2.1's default packet limit
MAX_BATCH = 5_000
INWARD = ("spectrum", "lab", "event")
CHECK_TOPIC = "streamproc/@check/event"  # `status` sends itself a message here, which services pass over
MOVE_TOPIC = "streamproc/@move/event"  # where a service says that it expects another's station

_YEAR_2000 = 946_684_800 * times.SECOND
_FLOAT32 = np.dtype("<f4")
_Name = Annotated[str, Meta(max_length=200)]
_S = TypeVar("_S")


def topic(station: str, kind: str) -> str:
    return f"streamproc/{station}/{kind}"


class Envelope(Struct, kw_only=True, gc=False):
    """What a sender may ask of any message."""

    receipt: _Name | None = None
    await_fits: bool = False


class Frame(Struct, gc=False):
    time: int
    grid: Grid
    absorbance: bytes  # little-endian float32, Abs/m
    status: str
    serial: str


class Refusal(Struct, gc=False):
    reason: str


class Item(Struct, gc=False):
    """One message, or one member of a batch."""

    content: Frame | LabResult | Event | Refusal
    envelope: Envelope
    payload: bytes | Raw


class Receipt(Struct, omit_defaults=True):
    receipt: str
    outcome: Literal["stored", "quarantined"]
    reason: str = ""
    # By reason, the places (from 0) of a batch's refused members since its previous receipt.
    also_quarantined: dict[str, list[int]] = {}


class _Steps(Struct):
    start: float
    step: float


class _Timed(Envelope, kw_only=True):
    time: datetime


class _JsonFrame(_Timed, kw_only=True):
    wavelengths: Raw
    absorbance: Annotated[list[float | None], Meta(max_length=MAX_CHANNELS)]
    unit: _Name = "abs/m"
    path_mm: float | None = None
    status: _Name | int | None = None
    serial: _Name | int | None = None


class _PackedFrame(_JsonFrame, kw_only=True):
    absorbance: bytes | list[float | None]  # type: ignore[assignment]


class _Lab(_Timed, kw_only=True):
    analyte: _Name
    value: float | None = None
    unit: _Name = ""
    sample: _Name | int | None = None
    censored: Literal["", "<", ">"] | None = None
    withdrawn: bool = False


class _Event(_Timed, kw_only=True):
    kind: EventKind
    text: Annotated[str, Meta(max_length=2000)] | None = None


def decode(kind: str, payload: bytes, now: int) -> list[Item]:
    """Read a message from an inward topic. Never raises: a bad member becomes a Refusal among the others."""
    # A MessagePack map or array starts with a byte that no JSON text does.
    packed = payload[:1] >= b"\x80"
    if len(payload) > MAX_MESSAGE_BYTES:
        refusal = Refusal(f"the message has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
        return [Item(refusal, Envelope(), payload)]
    members: Sequence[bytes | Raw] = (payload,)
    if _is_batch(payload, packed):
        try:
            members = _parse(payload, list[Raw], packed)
            if not 1 <= len(members) <= MAX_BATCH:
                raise InputError(f"a batch holds 1 to {MAX_BATCH:,} members, not {len(members):,}")
        except InputError as error:
            return [Item(Refusal(str(error)), Envelope(), payload)]
    return [_decode_member(kind, member, packed, now) for member in members]


def check_clock(moment: int, now: int) -> int:
    if not _YEAR_2000 <= moment <= now + times.DAY:
        side = "before 2000" if moment < _YEAR_2000 else "over a day ahead"
        raise InputError(f"clock fault: the time is {side}")
    return moment


def _is_batch(payload: bytes, packed: bool) -> bool:
    if packed:
        return 0x90 <= payload[0] <= 0x9F or payload[0] in (0xDC, 0xDD)
    return payload.lstrip()[:1] == b"["


def _parse(payload: bytes | Raw, shape: type[_S], packed: bool) -> _S:
    try:
        if packed:
            return msgspec.msgpack.decode(payload, type=shape)
        return msgspec.json.decode(payload, type=shape)
    except RecursionError:
        raise InputError("the message is nested too deeply") from None
    except (msgspec.DecodeError, ValueError, OverflowError) as error:
        raise InputError(f"malformed message: {str(error)[:300]}") from None


def _decode_member(kind: str, payload: bytes | Raw, packed: bool, now: int) -> Item:
    try:
        if kind == "spectrum":
            frame = _parse(payload, _PackedFrame if packed else _JsonFrame, packed)
            item = Item(_frame(frame, packed, now), frame, payload)
            frame.absorbance = []  # or the envelope would keep its floats alive for the whole batch
            return item
        if kind == "lab":
            lab = _parse(payload, _Lab, packed)
            return Item(_lab_result(lab, now), lab, payload)
        if kind != "event":
            raise InputError("the topic must be streamproc/<station>/spectrum, /lab or /event")
        event = _parse(payload, _Event, packed)
        return Item(Event(_time(event, now), event.kind, event.text or ""), event, payload)
    except InputError as error:
        try:
            envelope = _parse(payload, Envelope, packed)
        except InputError:
            envelope = Envelope()
        return Item(Refusal(str(error)), envelope, payload)


def _time(message: _Timed, now: int) -> int:
    if message.time.tzinfo is None:
        raise InputError("the time has no zone: end it with Z or an offset")
    return check_clock(times.from_datetime(message.time), now)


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
    unit = frame.unit.lower()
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
    analyte, unit, factor = standardise(lab.analyte, lab.unit)
    value = 0.0 if lab.withdrawn else math.nan if lab.value is None else lab.value * factor
    if not math.isfinite(value):
        raise InputError("a lab result needs a finite value")
    return LabResult(
        analyte, value, unit, _time(lab, now), _text(lab.sample), lab.censored or "", lab.withdrawn
    )


def gather(frames: Sequence[Frame]) -> Iterator[Spectra]:
    """Frames as batches, in their order, cut wherever the grid or the probe changes."""
    for (_, serial), group in groupby(frames, lambda frame: (frame.grid.key, frame.serial)):
        run = list(group)
        values = np.frombuffer(bytearray().join([frame.absorbance for frame in run]), _FLOAT32)
        status = tuple([frame.status for frame in run])
        yield Spectra(
            run[0].grid,
            values.reshape(len(run), -1),
            np.array([frame.time for frame in run], dtype=np.int64),
            status=status if any(status) else None,
            serial=serial,
        )


def encode_frames(
    spectra: Spectra, compact: bool = False, receipt: str | None = None, await_fits: bool = False
) -> bytes:
    """One frame, or a batch of several. A batch is committed whole, so its last frame carries the receipt."""
    if spectra.times is None:
        raise InputError("these spectra have sample names but no times, and a frame needs a time")
    if spectra.unit is not AbsorbanceUnit.PER_METRE:
        raise InputError("spectra in AU need their path length to be published: give --path-mm")
    wavelengths = _spell_grid(spectra.grid)
    rows = spectra.absorbance.astype(_FLOAT32, copy=False) if compact else short_decimals(spectra.absorbance)
    statuses = spectra.status or ("",) * len(spectra)
    extras = {status: _present(status=status, serial=spectra.serial) for status in set(statuses)}
    frames = [
        {
            "time": moment,
            "wavelengths": wavelengths,
            "unit": "abs/m",
            "absorbance": row.tobytes() if compact else row.tolist(),
        }
        | extras[status]
        for moment, row, status in zip(_spell_times(spectra.times), rows, statuses, strict=True)
    ]
    frames[-1] |= _present(receipt=receipt, await_fits=await_fits)
    content = frames if len(frames) > 1 else frames[0]
    return msgspec.msgpack.encode(content) if compact else msgspec.json.encode(content)


def _spell_times(moments: Times) -> list[str]:
    """As `times.format_time` does, but all at once."""
    texts = np.datetime_as_string(moments.astype("datetime64[us]")).tolist()
    return [text.removesuffix(".000000") + "Z" for text in texts]


@lru_cache(maxsize=64)
def _spell_grid(grid: Grid) -> dict[str, float] | list[float]:
    values: list[float] = grid.wavelengths.tolist()
    step = round(values[1] - values[0], 6) if len(values) > 1 else 1.0
    return {"start": values[0], "step": step} if Grid.regular(values[0], step, len(grid)) == grid else values


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def encode_lab(result: LabResult, receipt: str | None = None, await_fits: bool = False) -> bytes:
    if result.time is None:
        raise InputError(f"the lab result of sample {result.sample!r} has no sampling time")
    required = {"time": times.format_time(result.time), "analyte": result.analyte, "value": result.value}
    optional = _present(unit=result.unit, sample=result.sample, censored=result.censored)
    asks = _present(withdrawn=result.withdrawn, receipt=receipt, await_fits=await_fits)
    return msgspec.json.encode(required | optional | asks)


def encode_event(event: Event, receipt: str | None = None, await_fits: bool = False) -> bytes:
    required = {"time": times.format_time(event.time), "kind": event.kind}
    return msgspec.json.encode(required | _present(text=event.text, receipt=receipt, await_fits=await_fits))


def decode_receipt(payload: bytes) -> Receipt | None:
    try:
        return _parse(payload, Receipt, packed=False)
    except InputError:
        return None
