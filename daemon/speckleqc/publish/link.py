"""The thread that keeps one format connected to the broker."""

import logging
import math
import random
import secrets
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import ClassVar

from speckleqc.health import Health
from speckleqc.publish.command_parser import Desk
from speckleqc.publish.connection import BrokerLimits, Connection, HungUp, LinkDown, Message, ask_limits
from speckleqc.publish.credentials import Credentials
from speckleqc.publish.sources import Events, Resends
from speckleqc.records.commands import Submit
from speckleqc.records.event import Event
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.settings.station import Station
from speckleqc.store.ledger import Ledger
from speckleqc.store.outbox import Outbox

RECONNECT_S = (0.5, 1.5)  # spread, so that a plant does not knock all at once
STATUS_CHECK_S = 1.0
FLUSH_S = 1.5
GOODBYE_S = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What a link needs of its station."""

    station: Station
    credentials: Credentials
    ledger: Ledger
    health: Health
    submit: Submit
    status: Callable[[], StationStatus]


class Link(ABC):
    channel: ClassVar[str]  # in the outbox
    down_alarm: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self._context = context
        self._health = context.health
        self._outbox = Outbox(context.ledger, self.channel)
        self._events = Events(context.ledger.events, self.channel)
        self._resends = Resends(context.ledger, self.channel)
        self._desk = Desk(context.submit, self._wake)
        self._newest = self._context.ledger.newest()
        self._instance = secrets.token_hex(6)
        self._patience = 1
        self._hung_up = False
        self._status_due_s = 0.0
        self._stop_by_s = math.inf
        self._stopping = threading.Event()
        self._woken, self._waker = socket.socketpair()
        self._woken.setblocking(False)
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._run, name=f"{self.channel}-link", daemon=True)
        context.ledger.on_result.append(self._note_result)
        context.health.on_alarm_change.append(self._status_changed)
        context.health.on_event.append(self._note_event)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        """Returns at once, whether the broker is up or not."""
        self._thread.start()

    def stop(self) -> None:
        """Send what can be sent in about two seconds, say offline and disconnect."""
        self._stop_by_s = time.monotonic() + FLUSH_S
        self._stopping.set()
        self._wake()
        if self.alive:
            self._thread.join(FLUSH_S + GOODBYE_S)
        else:  # the thread closes these, but it may never have started
            self._woken.close()
            self._waker.close()
        self._desk.close()
        self._health.on_alarm_change.remove(self._status_changed)  # it outlives a reload
        self._health.on_event.remove(self._note_event)

    @abstractmethod
    def _will(self) -> Message: ...

    @abstractmethod
    def _serve(self, connection: Connection) -> None:
        """Use a connection until it is time to end it."""

    def _run(self) -> None:
        mqtt = self._context.station.mqtt
        with self._woken, self._waker:
            while not self._stopping.is_set():
                try:
                    self._connect_and_serve()
                except LinkDown as error:
                    self._hung_up |= isinstance(error, HungUp)
                    self._health.alarm(
                        self.down_alarm,
                        f"The broker at {mqtt.host}:{mqtt.broker_port} {error}. Results are kept for it.",
                    )
                except Exception:
                    log.exception("The %s link failed", self.channel)
                    self._health.alarm(self.down_alarm, "The link failed and starts over. Report the log.")
                self._stopping.wait(random.uniform(*RECONNECT_S))

    def _connect_and_serve(self) -> None:
        station, credentials, will = self._context.station, self._context.credentials, self._will()
        limits = BrokerLimits()
        if self._hung_up and station.mqtt.protocol != "5":  # a 3.1.1 broker can refuse in no other way
            limits = ask_limits(station.mqtt, credentials)
            limits.check(retain=will.retain)
        # Not the station's name alone: two of one name would throw each other off for ever.
        client_id = f"{station.station}-{self.channel}-{self._instance}"
        with closing(Connection(station.mqtt, credentials, client_id, will, self._patience)) as connection:
            connection.limits = limits
            try:
                self._serve(connection)
            finally:
                self._patience = connection.liveness.patience_after_loss

    def _subscribe(self, connection: Connection, commands: str, others: Sequence[str]) -> None:
        if commands in connection.subscribe([commands, *others]):
            self._health.alarm(
                self.down_alarm,
                f"The broker does not let this station hear {commands}. "
                "Correct its access rules, then restart the broker or the station.",
            )
        else:
            self._health.clear(self.down_alarm)
        log.info("The %s link is connected", self.channel)
        self._status_due_s = 0

    def _poll(self, connection: Connection) -> list[Message]:
        timeout_s = min(STATUS_CHECK_S, max(0, self._stop_by_s - time.monotonic()))
        messages = connection.poll(timeout_s, self._woken)
        with suppress(BlockingIOError):
            self._woken.recv(4096)
        return messages

    def _finished(self, *, idle: bool) -> bool:
        return self._stopping.is_set() and (idle or time.monotonic() > self._stop_by_s)

    def _say_goodbye(self, connection: Connection) -> None:
        """Publish the will ourselves, and wait, as a disconnect drops what is unsent."""
        will, deadline_s = self._will(), time.monotonic() + GOODBYE_S
        connection.publish(will.topic, will.payload, lambda refusal: None, retain=will.retain)
        while connection.unanswered and (left_s := deadline_s - time.monotonic()) > 0:
            connection.poll(left_s)
        connection.disconnect()

    def _fresh_status(self) -> StationStatus | None:
        """The station's status if it is time for another look."""
        if time.monotonic() < self._status_due_s:
            return None
        self._status_due_s = time.monotonic() + STATUS_CHECK_S
        return self._context.status()

    @property
    def _newest_id(self) -> float:
        """The outbox holds nothing after this, so there is no need to wait for its lock and look."""
        return self._newest.id if self._newest else math.inf

    def _note_result(self, result: Result) -> None:
        self._newest = result
        self._wake()

    def _note_event(self, event: Event) -> None:
        self._resends.on_event(event)
        self._wake()

    def _status_changed(self) -> None:
        self._status_due_s = 0
        self._wake()

    def _wake(self) -> None:
        with suppress(OSError):  # full, so it will wake anyway, or closed
            self._waker.send(b".")
