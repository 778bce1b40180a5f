"""The edge node's session: will, births, data by exception, history and the primary host."""

import logging
import time
from contextlib import suppress
from typing import Any

from speckleqc.errors import StoreError
from speckleqc.publish.connection import WINDOW, Connection, HungUp, Message
from speckleqc.publish.link import Context, Link
from speckleqc.publish.sparkplug import tags
from speckleqc.publish.sparkplug.inbound import parse_ncmd, parse_state
from speckleqc.publish.sparkplug.receipts import Receipts
from speckleqc.publish.sparkplug.wire import Payload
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
        self._receipts = Receipts(self._outbox, context.health)
        self._bd_seq = 0
        with suppress(StoreError):
            self._bd_seq = int(context.ledger.database.state(BD_SEQ_KEY) or 0)
        self._seq = 0
        self._live: tags.Values = dict.fromkeys(tags.TYPES) | tags.AT_REST  # what a host holds
        self._live |= {tags.FIELD: tags.NO_FIELD, "Reply/Count": 0}
        self._sent_id = 0
        self._birth_id = 0  # results up to this one are history
        self._birth_due = False
        self._host_online = False
        self._host_left = False
        self._host_time_ms = 0.0

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self._group}/{kind}/{self._context.station.station}"

    def _will(self) -> Message:
        death = Payload(timestamp=_now_ms(), metrics=[tags.metric("bdSeq", self._bd_seq, _now_ms())])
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
        except HungUp:
            self._receipts.fail()  # some brokers refuse a large message so
            raise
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
            self._live["Status/Ready"] = None  # so that it counts as changed
        if self._receipts.start_over:
            self._receipts.start_over, self._birth_due, self._sent_id = False, True, 0
        if self._room(connection) and self._birth_due:
            self._send_birth(connection)
        if self._room(connection) and (status := self._fresh_status()):
            self._send_values(connection, self._changes(tags.status_values(status)))
        while self._room(connection) and self._desk.replies:
            count = self._live["Reply/Count"] + 1
            self._send_values(connection, tags.reply_values(self._desk.replies.popleft(), count))
        if self._room(connection) and self._sent_id < self._newest_id:
            self._send_results(connection)

    def _send_results(self, connection: Connection) -> None:
        for result_id, text in self._outbox.after(self._sent_id, self._room(connection)):
            newest = self._newest
            result = newest if newest and newest.id == result_id else Result.model_validate_json(text)
            self._send_result(connection, result)
            self._wake()  # there may be more, and no answer need come

    def _room(self, connection: Connection) -> int:
        return max(0, min(connection.room, self._receipts.room))

    def _send_birth(self, connection: Connection) -> None:
        measured = {}
        if (newest := self._newest) and newest.id >= (self._live["Result/Id"] or 0):
            measured = tags.result_values(newest, with_field=self._receipts.with_field)
        self._live |= measured | tags.status_values(self._context.status()) | {"bdSeq": self._bd_seq}
        now_ms = _now_ms()
        metrics = [
            tags.metric(name, value, measured["Result/Time"] if name in measured else now_ms, birth=True)
            for name, value in self._live.items()
        ]
        self._seq, self._birth_due, self._birth_id = 0, False, newest.id if newest else 0
        self._publish(connection, "NBIRTH", sorted(metrics, key=lambda metric: metric.timestamp))

    def _send_values(self, connection: Connection, values: tags.Values) -> None:
        if values:
            self._live |= values
            now_ms = _now_ms()
            self._publish(connection, "NDATA", [tags.metric(*item, now_ms) for item in values.items()])

    def _send_result(self, connection: Connection, result: Result) -> None:
        values = tags.result_values(result, with_field=self._receipts.with_field)
        time_ms, historical = values["Result/Time"], result.id <= self._birth_id
        if not historical:
            # Every part states its verdict, or after a lost message a host would show it the last one's.
            values = self._changes(values) | {
                name: values[name] for name in ("Result/Verdict", "Result/Passed")
            }
            self._live |= values
        metrics = [tags.metric(name, value, time_ms) for name, value in values.items()]
        for metric in metrics if historical else []:
            metric.is_historical = True
        self._sent_id = result.id
        self._publish(connection, "NDATA", metrics, result.id)

    def _changes(self, values: tags.Values) -> tags.Values:
        return {name: value for name, value in values.items() if value != self._live[name]}

    def _publish(self, connection: Connection, kind: str, metrics: list[Any], result_id: int = 0) -> None:
        payload = Payload(timestamp=_now_ms(), metrics=metrics, seq=self._seq).SerializeToString()
        self._seq = (self._seq + 1) % 256
        self._receipts.sent(payload, result_id)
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
                self._desk.take(command, message.earliest_s)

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
