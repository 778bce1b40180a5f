"""The JSON topics under speckleqc/<station>/."""

import logging
import math
import time
from contextlib import suppress
from functools import partial

from pydantic import TypeAdapter, ValidationError

from speckleqc.publish.command_parser import parse_command
from speckleqc.publish.connection import TOO_LARGE, Connection, HungUp, Message
from speckleqc.publish.feed import Feed
from speckleqc.publish.link import Context, Link
from speckleqc.publish.seal import Seal
from speckleqc.publish.sources import RESENT_WINDOW
from speckleqc.records import Record
from speckleqc.records.commands import Reply
from speckleqc.records.event import Origin
from speckleqc.records.presence import Offline, Online
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.records.summary import summarise
from speckleqc.settings.mqtt import topic_prefix

HEARTBEAT_S = 30.0
PRESENCE: TypeAdapter[Online | Offline] = TypeAdapter(Online | Offline)

log = logging.getLogger(__name__)


class JsonLink(Link):
    channel = "json"
    down_alarm = "broker"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._prefix = topic_prefix(context.station.station)
        self._result_feed = Feed(self._outbox, context.health, self._prefix + "result")
        self._event_feed = Feed(self._events, context.health, self._prefix + "event")
        self._resent_feed = Feed(self._resends, context.health, self._prefix + "resent", RESENT_WINDOW)
        self._seal = Seal(context.ledger.database, context.station.station)
        self._replies_in_flight: list[Reply] = []
        self._summarised: Result | None = None
        self._announced: StationStatus | None = None
        self._heartbeat_s = 0.0
        self._twin_until_s = math.inf

    def _will(self) -> Message:
        offline = Offline(station=self._context.station.station, instance=self._instance)
        return Message(self._prefix + "status", offline.to_json().encode(), retain=True)

    def _serve(self, connection: Connection) -> None:
        self._subscribe(connection, self._prefix + "command", [self._prefix + "status"])
        connection.ask_retained(self._prefix + "summary")
        self._summarised = self._announced = None
        feeds = (self._result_feed, self._event_feed, self._resent_feed)
        for feed in feeds:
            feed.restart()
        try:
            while True:
                idle = self._desk.idle
                self._send(connection)
                if self._finished(idle=idle and not connection.unanswered):
                    break
                for message in self._poll(connection):
                    self._hear(message)
        except HungUp:
            for feed in feeds:
                feed.hung_up()
            raise
        finally:
            self._desk.replies.extendleft(reversed(self._replies_in_flight))
            self._replies_in_flight.clear()
        self._say_goodbye(connection)

    def _send(self, connection: Connection) -> None:
        # The summary goes first, so that a dashboard never pairs a new 'online' with an old verdict.
        if connection.room > 0 and (newest := self._newest) and newest is not self._summarised:
            self._summarised = newest
            summary = summarise(newest, self._health.counters(), self._seal.of(newest.id))
            self._publish(connection, "summary", summary)
        if connection.room > 0 and (status := self._fresh_status()):
            self._announce(connection, status)
        while connection.room > 0 and self._desk.replies:
            if self._publish(connection, "reply", reply := self._desk.replies.popleft()):
                self._replies_in_flight.append(reply)
            if reply.ok and reply.id is None:  # no result follows, so the station itself has changed
                self._status_changed()
        more = self._result_feed.send(connection, self._newest_id)
        more |= self._event_feed.send(connection)
        more |= self._resent_feed.send(connection)
        if more:
            self._wake()

    def _announce(self, connection: Connection, status: StationStatus) -> None:
        if time.monotonic() > self._twin_until_s:
            self._health.clear("duplicate_name")
        timeless = status.model_copy(update={"time": ""})
        if timeless != self._announced or time.monotonic() > self._heartbeat_s:
            self._announced, self._heartbeat_s = timeless, time.monotonic() + HEARTBEAT_S
            self._publish(connection, "status", Online(**dict(status), instance=self._instance))

    def _publish(self, connection: Connection, name: str, record: Record) -> bool:
        """Returns False for one over the broker's limit, which would end every connection if it were sent."""
        topic, payload = self._prefix + name, record.to_json().encode()
        if fits := connection.fits(topic, payload):
            connection.publish(topic, payload, partial(self._answered, name), retain=name != "reply")
        else:
            self._set_alarm(name, TOO_LARGE)
        return fits

    def _answered(self, name: str, refusal: str | None) -> None:
        if name == "reply" and self._replies_in_flight:
            del self._replies_in_flight[0]
        self._set_alarm(name, refusal)

    def _set_alarm(self, name: str, refusal: str | None) -> None:
        if refusal:
            self._health.alarm(
                f"{name}_refused",
                f"The broker refuses {self._prefix}{name} ({refusal}). Correct its access rules or limits.",
            )
        else:
            self._health.clear(f"{name}_refused")

    def _hear(self, message: Message) -> None:
        if message.topic == self._prefix + "status":
            if not message.retain:
                self._hear_status(message.payload)
        elif message.topic == self._prefix + "summary":
            self._context.ledger.skip_past(self._seal.proven_id(message.payload))
        elif message.retain:
            log.warning("Ignored a retained command. Clear it with an empty retained message.")
        else:
            origin = Origin(interface="mqtt", user=message.user)
            self._desk.take(parse_command(message.payload), message.earliest_s, origin)

    def _hear_status(self, payload: bytes) -> None:
        """Notice another station of this name, and correct a will that arrives after its successor."""
        with suppress(ValidationError):
            heard = PRESENCE.validate_json(payload)
            if not heard.online:
                self._announced, self._twin_until_s = None, 0
                self._status_changed()
            elif heard.instance != self._instance:
                self._twin_until_s = time.monotonic() + 3 * HEARTBEAT_S
                self._health.alarm(
                    "duplicate_name",
                    f"Another station on this broker is also named '{heard.station}', so both obey its "
                    "commands and their results mix. Give each its own 'station'.",
                )
