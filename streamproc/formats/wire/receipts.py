"""The service's word that a message is on its disk."""

from typing import Literal

import msgspec
from msgspec import Struct


class Receipt(Struct, omit_defaults=True):
    receipt: str
    outcome: Literal["stored", "quarantined"]
    reason: str = ""
    # By reason, the places (from 0) of a batch's refused members since its previous receipt.
    also_quarantined: dict[str, list[int]] = {}


def decode_receipt(payload: bytes) -> Receipt | None:
    try:
        return msgspec.json.decode(payload, type=Receipt)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
