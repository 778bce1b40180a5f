"""Checks passwords, slowly and seldom, and knows who is logged in. A restart logs everybody out."""

import secrets
import threading
import time
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from limits import parse_many
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from werkzeug.exceptions import TooManyRequests, Unauthorized

from speckleqc.health import Health
from speckleqc.records.event import Origin
from speckleqc.store.edits.users import MAX_NAME, User, Users, as_typed, user_key

LIFETIME_S = 12 * 3600  # a long shift
TRIES_FOR_A_NAME = parse_many("5/minute; 20/hour")
TRIES_FROM_AN_ADDRESS = parse_many("20/minute; 200/hour")


class Session(NamedTuple):
    user: User
    ends_s: float


class Sessions:
    def __init__(self, users: Users, health: Health) -> None:
        self._users, self._health = users, health
        self._open: dict[str, Session] = {}
        self._limiter = MovingWindowRateLimiter(MemoryStorage())
        self._hashing = threading.Lock()  # a hash takes 64 MB and a core that the line needs

    def log_in(self, name: str, password: str, address: str) -> str:
        """Returns the session's token. Only wrong tries count towards the limits."""
        key = user_key(name)[: 4 * MAX_NAME]
        limits = [(limit, "name", key) for limit in TRIES_FOR_A_NAME]
        limits += [(limit, "address", address) for limit in TRIES_FROM_AN_ADDRESS]
        with self._hashing:
            if spent := [limit for limit in limits if not self._limiter.test(*limit)]:
                wait_s = max(self._limiter.get_window_stats(*each).reset_time for each in spent) - time.time()
                raise TooManyRequests(f"Too many wrong tries. Wait {int(wait_s // 60) + 1} min.")
            user = self._users.read().users.get(key)
            if not _matches(user, password) or not user:
                for limit in limits:
                    self._limiter.hit(*limit)
                # An unknown name stays out of the record, as it may be a password in the wrong box.
                origin = Origin(interface="page", user=user.name if user else None)
                self._health.record("login_refused", f"A login from {address} was refused", origin)
                raise Unauthorized("The name or the password is wrong.")
            token, now_s = secrets.token_urlsafe(), time.monotonic()
            self._open = {
                each: session for each, session in self._open.copy().items() if session.ends_s > now_s
            }
            self._open[token] = Session(user, now_s + LIFETIME_S)
        origin = Origin(interface="page", user=user.name)
        self._health.record("login", f"Logged in as {user.role} from {address}", origin)
        return token

    def log_out(self, token: str) -> None:
        with self._hashing:
            self._open.pop(token, None)

    def user(self, token: str) -> User | None:
        """None too once the user is removed, or has a new password or role."""
        session = self._open.get(token)
        if not session or time.monotonic() > session.ends_s:
            return None
        return session.user if session.user in self._users.read().users.values() else None


def _matches(user: User | None, password: str) -> bool:
    if not user:
        PasswordHasher().hash(as_typed(password))  # so that the time does not tell which names exist
        return False
    try:
        return PasswordHasher().verify(user.password_hash, as_typed(password))
    except (VerificationError, InvalidHashError):
        return False
