"""What a probe's own status means."""

import re
from functools import lru_cache
from unicodedata import normalize

_SOUND = re.compile(
    r"|(0x)?0+([.,]0+)?|ok|okay|good|normal|valid|true|pass(ed)?|ready|running|measuring|online|none|n/?a|nan|-"
    r"|no[ _-]?(error|fault)s?|正常"
)


@lru_cache(maxsize=256)
def reports_fault(status: str) -> bool:
    """Makers have many words for a fault and few for its absence, so an unknown one counts as a fault."""
    return not _SOUND.fullmatch(normalize("NFKC", status).lower().strip().rstrip(".!。"))
