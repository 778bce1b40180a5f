"""The retained summary tells a station how far its ids had come, even if its disk has gone back in time.

Anybody might publish there, so a summary counts only if it is sealed with a secret from the data folder.
"""

import hmac
import secrets
import threading
from concurrent.futures import Future
from contextlib import closing, suppress

from speckleqc.errors import InputError, StoreError
from speckleqc.publish.connection import Connection, LinkDown
from speckleqc.publish.credentials import load_credentials
from speckleqc.records import Record
from speckleqc.settings.mqtt import topic_prefix
from speckleqc.settings.station import Station
from speckleqc.store.database import Database

SECRET = "seal secret"


class _Sealed(Record):
    id: int
    seal: str


class Seal:
    def __init__(self, database: Database, station: str) -> None:
        self._station, self._secret = station, secrets.token_hex(16)
        with suppress(StoreError):  # the ledger reports a database that fails
            if stored := database.state(SECRET):
                self._secret = stored
            else:
                database.set_state(SECRET, self._secret)

    def of(self, result_id: int) -> str:
        return hmac.digest(self._secret.encode(), f"{self._station} {result_id}".encode(), "sha256")[:8].hex()

    def proven_id(self, summary: bytes) -> int:
        """The id in a summary that this station has sealed, or else 0."""
        with suppress(ValueError):
            heard = _Sealed.model_validate_json(summary)
            if hmac.compare_digest(heard.seal.encode(), self.of(heard.id).encode()):
                return heard.id
        return 0


def ask_for_summary(station: Station) -> Future[bytes]:
    """On a thread of its own, so that a broker that hangs cannot hold up the start."""
    answer = Future[bytes]()
    threading.Thread(target=lambda: answer.set_result(retained_summary(station)), daemon=True).start()
    return answer


def retained_summary(station: Station) -> bytes:
    """Empty if the broker has none, or cannot be asked. The link reports why."""
    topic, client_id = topic_prefix(station.station) + "summary", f"{station.station}-{secrets.token_hex(6)}"
    messages = []
    with (
        suppress(LinkDown, InputError),
        closing(Connection(station.mqtt, load_credentials(station.mqtt), client_id, None)) as connection,
    ):
        connection.await_acceptance()
        connection.ask_retained(topic)
        while connection.unanswered:
            messages += connection.poll(1)
        connection.disconnect()
    return messages[0].payload if messages else b""
