"""Who has given the password. Sessions live in memory, so a restart signs everybody out."""

import secrets
import time
from collections import deque

from starlette.exceptions import HTTPException

LIFETIME_S = 7 * 24 * 3600
_MOST_SESSIONS = 1_000
_MOST_GUESSERS = 10_000
_GUESSES, _GUESSES_WITHIN_S = 10, 60.0  # from one address


class Sessions:
    """For the event loop's thread only."""

    def __init__(self, password: str) -> None:
        self._password = password.encode(errors="surrogateescape")
        self._expiry: dict[str, float] = {}
        self._wrong: dict[str, deque[float]] = {}

    def knows_password(self, address: str, guess: bytes) -> bool:
        now = time.monotonic()
        wrong = self._wrong.get(address) or deque(maxlen=_GUESSES)
        if len(wrong) == _GUESSES and now - wrong[0] < _GUESSES_WITHIN_S:
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.")
        if secrets.compare_digest(guess, self._password):
            return True
        wrong.append(now)
        self._wrong[address] = wrong
        if len(self._wrong) > _MOST_GUESSERS:
            del self._wrong[next(iter(self._wrong))]
        return False

    def open(self) -> str:
        if len(self._expiry) >= _MOST_SESSIONS:
            del self._expiry[next(iter(self._expiry))]
        token = secrets.token_urlsafe()
        self._expiry[token] = time.monotonic() + LIFETIME_S
        return token

    def is_open(self, token: str) -> bool:
        return token in self._expiry and time.monotonic() < self._expiry[token]

    def close(self, token: str) -> None:
        self._expiry.pop(token, None)
