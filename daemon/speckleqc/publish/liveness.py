"""Tells a silent link from a slow one.

MQTT's own ping cannot do that. It waits behind a large message, and paho then ends a healthy connection.
"""

import math
import time

SLOWEST_BYTES_PER_S = 10_000  # the broker gets the time that a message takes at this rate, on top
MAX_KEEPALIVE_S = 3600


class Liveness:
    def __init__(self, ping_every_s: float, patience: int) -> None:
        """`patience` multiplies the keepalive that the broker is told, and the time allowed for a message."""
        self.keepalive_s = math.ceil(min(ping_every_s * patience, MAX_KEEPALIVE_S))
        self.ping_every_s = ping_every_s
        self._patience = patience
        self._heard_s = self._pinged_s = time.monotonic()
        self._largest_bytes = 0  # of the messages that the broker may still be reading

    def sent(self, size_bytes: int) -> None:
        self._largest_bytes = max(self._largest_bytes, size_bytes)

    def heard(self) -> None:
        self._heard_s = time.monotonic()

    def all_answered(self) -> None:
        self._largest_bytes = 0

    def ping_due(self) -> bool:
        if due := time.monotonic() > self._pinged_s + self.ping_every_s:
            self._pinged_s = time.monotonic()
        return due

    @property
    def silent(self) -> bool:
        transfer_s = self._patience * self._largest_bytes / SLOWEST_BYTES_PER_S
        return time.monotonic() > self._heard_s + 2 * self.ping_every_s + transfer_s

    @property
    def patience_after_loss(self) -> int:
        """For the next connection. It doubles if a large message may have outlasted the time allowed."""
        if self._largest_bytes < SLOWEST_BYTES_PER_S:
            return 1
        return self._patience * (2 if time.monotonic() > self._heard_s + self.ping_every_s else 1)
