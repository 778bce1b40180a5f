"""The edge node's session: will, births, data by exception, history and the primary host."""

import logging
import time
from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.publish.connection import WINDOW, Connection, Message
from speckleqc.publish.link import Context, Link
from speckleqc.publish.sources import RESENT_WINDOW
from speckleqc.publish.sparkplug import tags
from speckleqc.publish.sparkplug.inbound import parse_ncmd, parse_state
from speckleqc.publish.sparkplug.receipts import Receipts, Stored
from speckleqc.publish.sparkplug.wire import Envelope, Payload
from speckleqc.records.event import Origin
from speckleqc.records.result import Result

BD_SEQ_KEY = "sparkplug_next_bd_seq"
STATE_S = 0.5  # for the retained STATE to arrive, before its lack is an alarm
WAITING = "Sparkplug results are kept until {} says online. Start the host, or check sparkplug.primary_host."

log = logging.getLogger(__name__)


class EdgeNode(Link):
    channel = "sparkplug"
    down_alarm = "sparkplug"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.station.sparkplug
        self._group, host = context.station.sparkplug.group, context.station.sparkplug.primary_host
        self._state_topic = host and f"spBv1.0/STATE/{host}"
        self._receipts = Receipts(context.health)
        self._bd_seq = 0
        with suppress(StoreError, ValueError):
            self._bd_seq = int(context.ledger.database.state(BD_SEQ_KEY) or 0)
        self._seq = 0
        self._live: tags.Values = dict.fromkeys(tags.TYPES) | tags.AT_REST  # what a host holds
        self._live |= {tags.FIELD: tags.NO_FIELD, tags.REPLY_COUNT: 0}
        self._datasets = context.station.sparkplug.datasets
        if not self._datasets:
            del self._live[tags.FIELD]
        self._sent_id = self._sent_event_id = self._sent_turn = 0
        self._birth_id = 0  # results up to this one are history
        self._birth_ms = 0
        self._birth_due = False
        self._host_online = False
        self._host_left = False
        self._host_time_ms = 0.0

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self._group}/{kind}/{self._context.station.station}"

    def _will(self) -> Message:
        death = Payload(timestamp=_now_ms(), metrics=[tags.metric(tags.BD_SEQ, self._bd_seq, _now_ms())])
        return Message(self._topic("NDEATH"), death.SerializeToString(), retain=False)

    def _serve(self, connection: Connection) -> None:
        next_bd_seq = (self._bd_seq + 1) % 256
        with suppress(StoreError):
            self._context.ledger.database.set_state(BD_SEQ_KEY, str(next_bd_seq))
        try:
            self._open_session(connection)
            state_due_s = time.monotonic() + STATE_S
            while not self._host_left:
                idle = self._desk.idle
                if self._host_online:
                    self._health.clear("primary_host")
                    self._send(connection)
                elif time.monotonic() > state_due_s:
                    self._health.alarm("primary_host", WAITING.format(self._state_topic))
                if self._finished(idle=not self._host_online or (idle and self._receipts.room == WINDOW)):
                    break
                for message in self._poll(connection):
                    self._hear(message)
            self._say_goodbye(connection)
        finally:
            self._bd_seq = next_bd_seq
            self._receipts.forget()

    def _open_session(self, connection: Connection) -> None:
        states = [self._state_topic] if self._state_topic else []
        self._subscribe(
            connection, self._topic("NCMD"), [self._topic("NBIRTH"), self._topic("NDATA"), *states]
        )
        self._host_online, self._host_left = not states, False
        self._receipts.forget()

    def _send(self, connection: Connection) -> None:
        if self._receipts.needs_probe(connection):
            self._live[tags.READY] = None  # so that it counts as changed
        if self._receipts.start_over:
            self._receipts.start_over, self._birth_due = False, True
            self._sent_id = self._sent_event_id = self._sent_turn = 0
        self._birth_due |= _now_ms() < self._birth_ms  # the clock stepped back
        if self._room(connection) and self._birth_due:
            self._send_birth(connection)
        if self._room(connection) and (status := self._fresh_status()):
            self._send_values(connection, self._changes(tags.status_values(status)))
        while self._room(connection) and self._desk.replies:
            count = self._live[tags.REPLY_COUNT] + 1
            self._send_values(connection, tags.reply_values(self._desk.replies.popleft(), count))
        if self._room(connection) and self._sent_id < self._newest_id:
            self._send_results(connection)
        if self._room(connection):
            self._send_events(connection)
        if self._room(connection) and self._receipts.room > WINDOW - RESENT_WINDOW:
            self._send_again(connection)

    def _send_results(self, connection: Connection) -> None:
        if waiting := self._outbox.after(self._sent_id, self._room(connection)):
            self._wake()  # there may be more, and no answer need come
        for result_id, text in waiting:
            newest = self._newest
            values = self._result_values(
                newest if newest and newest.id == result_id else tags.lean_result(text)
            )
            if self._declare(values, live=result_id > self._birth_id):
                self._publish_birth(connection)
                return
            self._send_result(connection, result_id, values)

    def _send_events(self, connection: Connection) -> None:
        room = self._room(connection)
        waiting = self._events.after(self._sent_event_id, room + 1)
        for event_id, text in waiting[:room]:
            self._sent_event_id = event_id
            self._wake()
            try:
                values = tags.event_values(text)
            except ValueError:
                log.warning("Event %d is garbled in the database, and is not published", event_id)
                continue
            time_ms = values[tags.EVENT_TIME]
            stored = Stored(self._events.acknowledge, event_id, is_result=False)
            if time_ms < self._birth_ms and event_id != waiting[-1][0]:  # the live tags show the newest
                self._send_history(connection, values, time_ms, stored)
            else:
                self._send_values(connection, values, time_ms, stored)

    def _send_again(self, connection: Connection) -> None:
        for turn, text in self._resends.after(self._sent_turn, 1):
            self._wake()
            values = self._result_values(tags.lean_result(text))
            if self._declare(values, live=False):
                self._publish_birth(connection)
                return
            self._sent_turn = turn
            self._send_history(
                connection, values, values[tags.RESULT_TIME], Stored(self._resends.acknowledge, turn)
            )

    def _room(self, connection: Connection) -> int:
        return max(0, min(connection.room, self._receipts.room))

    def _send_birth(self, connection: Connection) -> None:
        measured = {}
        if (newest := self._newest) and newest.id >= (self._live[tags.RESULT_ID] or 0):
            measured = self._without_other_figures(self._result_values(newest))
        status = self._context.status()
        self._declare(tags.figure_values(status.figures), live=False)
        self._live |= measured | tags.status_values(status) | {tags.BD_SEQ: self._bd_seq}
        self._birth_id = newest.id if newest else 0
        self._publish_birth(connection)

    def _publish_birth(self, connection: Connection) -> None:
        # A host marks tags stale at the time of a death, and may ignore any value that is stamped earlier.
        self._birth_ms = _now_ms()
        self._seq, self._birth_due = 0, False
        self._publish(connection, "NBIRTH", tags.birth(self._live, self._birth_ms))

    def _declare(self, values: tags.Values, *, live: bool) -> bool:
        """Take in new figures, and new units of `live` ones. Returns whether a birth must announce them."""
        units = {name: unit for name, unit in values.items() if tags.is_unit(name)}
        new = [
            name
            for name, unit in units.items()
            if name not in self._live or (live and self._live[name] != unit)
        ]
        for name in new:
            self._live |= {name.removesuffix("Unit") + leaf: None for leaf in tags.FIGURE_KEYS} | {
                name: units[name]
            }
        return bool(new)

    def _send_values(
        self, connection: Connection, values: tags.Values, time_ms: int = 0, stored: Stored | None = None
    ) -> None:
        """As live data, by default of the present."""
        if values:
            self._live |= values
            time_ms = max(time_ms or _now_ms(), self._birth_ms)
            self._publish(connection, "NDATA", tags.data(values, time_ms), stored)

    def _send_history(
        self, connection: Connection, values: tags.Values, time_ms: int, stored: Stored
    ) -> None:
        self._publish(connection, "NDATA", tags.data(values, time_ms, historical=True), stored)

    def _send_result(self, connection: Connection, result_id: int, values: tags.Values) -> None:
        stored = Stored(self._outbox.acknowledge, result_id)
        self._sent_id, time_ms = result_id, values[tags.RESULT_TIME]
        if result_id <= self._birth_id:
            self._send_history(connection, values, time_ms, stored)
        else:
            # Every part states its verdict, or after a lost message a host would show it the last one's.
            verdict = {name: values[name] for name in (tags.VERDICT, tags.PASSED)}
            changes = self._changes(self._without_other_figures(values))
            self._send_values(connection, changes | verdict, time_ms, stored)

    def _without_other_figures(self, values: tags.Values) -> tags.Values:
        """A figure of another recipe must not keep its last value."""
        figures = (name for name in self._live if name.startswith(tags.FIGURES) and not tags.is_unit(name))
        return dict.fromkeys(figures) | values

    def _result_values(self, result: Result) -> tags.Values:
        values = tags.result_values(result, with_field=self._datasets and self._receipts.with_field)
        if not self._datasets:
            del values[tags.FIELD]
        return values

    def _changes(self, values: tags.Values) -> tags.Values:
        return {name: value for name, value in values.items() if value != self._live[name]}

    def _publish(
        self, connection: Connection, kind: str, metrics: list[bytes], stored: Stored | None = None
    ) -> None:
        payload = Envelope(timestamp=_now_ms(), metrics=metrics, seq=self._seq).SerializeToString()
        self._seq = (self._seq + 1) % 256
        self._receipts.sent(payload, stored)
        if connection.fits(self._topic(kind), payload):  # if not, it is missed like any that was dropped
            connection.publish_once(self._topic(kind), payload)

    def _hear(self, message: Message) -> None:
        if message.topic == self._state_topic:
            self._hear_state(message.payload)
        elif message.topic != self._topic("NCMD"):
            self._receipts.heard(message.payload)
        elif message.retain:
            log.warning("Ignored a retained NCMD. Clear it with an empty retained message.")
        else:
            rebirth, commands = parse_ncmd(message.payload)
            self._birth_due |= rebirth
            for command in commands:
                self._desk.take(command, message.earliest_s, Origin(interface="sparkplug", user=message.user))

    def _hear_state(self, payload: bytes) -> None:
        state = parse_state(payload)
        if not state:
            log.warning("Ignored a STATE that is not Sparkplug 3.0 JSON with 'online' and 'timestamp'.")
        elif state.timestamp >= self._host_time_ms:
            self._host_time_ms = state.timestamp
            self._host_left |= self._host_online and not state.online
            self._host_online = state.online


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
