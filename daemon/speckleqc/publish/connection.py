"""One connection to the broker, driven by one thread.

Each has a paho client of its own, so paho never sends again what an earlier connection left in flight.
Its callbacks only note what happened: none of our logic runs inside paho.
"""

import select
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from speckleqc.publish.credentials import Credentials
from speckleqc.settings.mqtt import MqttSettings

KEEPALIVE_S = 10  # a silent link is noticed within twice this
CONNECT_S = 3
WINDOW = 20  # messages that may await the broker's answer
READS_PER_POLL = 100
HEADER_BYTES = 10  # the most that a PUBLISH adds to its topic and payload
TOO_LARGE = "Packet too large"

Answered = Callable[[str | None], None]  # gets the broker's reason for a refusal, or None


class LinkDown(Exception):
    """The cause and the cure, to follow 'The broker at host:port'."""


class HungUp(LinkDown):
    """The broker closed a connection that it had accepted."""


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    earliest_s: float = 0  # monotonic; it reached this machine no sooner, however late it was read


class Connection:
    def __init__(
        self, mqtt: MqttSettings, credentials: Credentials, client_id: str, will: Message | None
    ) -> None:
        """Returns once CONNECT is sent. Raises LinkDown, as do `subscribe` and `poll`."""
        self.unanswered: dict[int, Answered] = {}  # oldest first
        self._answers: list[tuple[int, ReasonCode | None]] = []
        self._messages: list[Message] = []
        self._connack: tuple[ReasonCode, Any] | None = None
        self._suback: list[ReasonCode] | None = None
        self._ending: ReasonCode | None = None
        self._empty_s = time.monotonic()  # when nothing was last waiting to be read
        version = MQTTProtocolVersion.MQTTv5 if mqtt.protocol == "5" else MQTTProtocolVersion.MQTTv311
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self._client = client
        client.connect_timeout = CONNECT_S
        client.max_inflight_messages = 0  # `room` is the window
        client.username_pw_set(mqtt.username, credentials.password)
        if will:
            client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
        if credentials.tls:
            client.tls_set_context(credentials.tls)
        client.on_connect = lambda _c, _u, _f, reason, limits: setattr(self, "_connack", (reason, limits))
        client.on_subscribe = lambda _c, _u, _m, reasons, _p: setattr(self, "_suback", reasons)
        client.on_disconnect = lambda _c, _u, _f, reason, _p: setattr(self, "_ending", reason)
        client.on_publish = lambda _c, _u, mid, reason, _p: self._answers.append((mid, reason))
        client.on_unsubscribe = lambda _c, _u, mid, _r, _p: self._answers.append((mid, None))
        client.on_message = self._note_message
        try:
            client.connect(mqtt.host, mqtt.broker_port, KEEPALIVE_S)  # a client's first session is clean
        except ssl.SSLCertVerificationError as error:
            raise LinkDown(
                f"has a certificate that is not trusted ({error.verify_message}). Check mqtt.ca_file, "
                "the clock, and that mqtt.host is a name in the certificate"
            ) from None
        except (OSError, UnicodeError) as error:
            raise LinkDown(
                f"cannot be reached{' over TLS' if credentials.tls else ''} ({error}). "
                "Start it, or check mqtt.host, mqtt.port and mqtt.tls"
            ) from None
        self._set_option(socket.TCP_NODELAY)

    @property
    def room(self) -> int:
        """How many more messages may be published before the broker answers."""
        if self._client.want_write():
            return 0
        return min(WINDOW, self._limit("ReceiveMaximum")) - len(self.unanswered)

    def subscribe(self, topics: Sequence[str]) -> list[str]:
        """Wait until the broker has accepted the connection and the topics. Returns those that it refused."""
        deadline_s = time.monotonic() + KEEPALIVE_S
        while self._connack is None:
            self._handshake(deadline_s)
        if (reason := self._connack[0]).is_failure:
            raise LinkDown(
                f"refused the connection ({reason}). Check mqtt.username, its password or certificate, "
                "and mqtt.protocol"
            )
        self._client.subscribe([(topic, 1) for topic in topics])
        while self._suback is None:
            self._handshake(deadline_s)
        return [topic for topic, granted in zip(topics, self._suback, strict=False) if granted.is_failure]

    def publish(self, topic: str, payload: bytes, answered: Answered, *, retain: bool = False) -> None:
        """At QoS 1. `answered` is called from a later `poll`, unless the connection ends first."""
        self.unanswered[self._client.publish(topic, payload, qos=1, retain=retain).mid] = answered

    def publish_once(self, topic: str, payload: bytes) -> None:
        """At QoS 0, which has no answer."""
        self._client.publish(topic, payload)

    def ping(self, answered: Answered) -> None:
        """Ask for any answer, which shows that the broker has read all that went before."""
        _, mid = self._client.unsubscribe("speckleqc/none")
        self.unanswered[mid or 0] = answered

    def fits(self, topic: str, payload: bytes) -> bool:
        return len(topic.encode()) + len(payload) + HEADER_BYTES <= self._limit("MaximumPacketSize")

    def poll(self, timeout_s: float, wake: socket.socket | None = None) -> list[Message]:
        """Wait for the broker or for `wake`, pass on the broker's answers, and return what it sent."""
        self._exchange(0 if self._messages or self._answers else timeout_s, wake)
        answers, self._answers = self._answers, []
        for mid, reason in answers:
            if answered := self.unanswered.pop(mid, None):
                answered(str(reason) if reason and reason.is_failure else None)
        messages, self._messages = self._messages, []
        if not messages and not self._client.socket():
            if self._ending == "Keep alive timeout":
                raise LinkDown("went silent. Check the network")
            raise HungUp("closed the connection. See its log")
        return messages

    def disconnect(self) -> None:
        """With the reason that Sparkplug asks for. MQTT 3.1.1 has none, and drops the will."""
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def close(self) -> None:
        if sock := self._client.socket():
            sock.close()

    def _handshake(self, deadline_s: float) -> None:
        if not self._client.socket() or time.monotonic() > deadline_s:
            raise LinkDown(
                "did not accept an MQTT session. Check mqtt.port, mqtt.tls and mqtt.protocol, "
                "and whether it wants a client certificate"
            )
        self._exchange(1, None)

    def _exchange(self, timeout_s: float, wake: socket.socket | None) -> None:
        if not (sock := self._client.socket()):
            return
        if not self._readable():
            writers = [sock] if self._client.want_write() else []
            select.select([sock, wake] if wake else [sock], writers, [], timeout_s)
            self._empty_s = time.monotonic()
        for _ in range(READS_PER_POLL):
            if not self._readable():
                self._empty_s = time.monotonic()
                break
            self._client.loop_read()
        # A broker with Nagle's algorithm on holds the next command for 40 ms unless we acknowledge now.
        with suppress(AttributeError):  # Linux only
            self._set_option(socket.TCP_QUICKACK)
        self._client.loop_write()
        self._client.loop_misc()

    def _note_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self._messages.append(Message(message.topic, bytes(message.payload), message.retain, self._empty_s))

    def _readable(self) -> bool:
        if not (sock := self._client.socket()):
            return False
        decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()
        return bool(decrypted or select.select([sock], [], [], 0)[0])

    def _set_option(self, option: int) -> None:
        if isinstance(sock := self._client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, option, 1)

    def _limit(self, name: str) -> int:
        """A limit that the broker announced, under MQTT 5."""
        return int(getattr(self._connack and self._connack[1], name, 2**28))
