"""One connection to the broker, driven by one thread.

Each has a paho client of its own, so paho never sends again what an earlier connection left in flight.
Its callbacks only note what happened: none of our logic runs inside paho.
"""

import secrets
import select
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, DisconnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from speckleqc.publish.credentials import Credentials
from speckleqc.publish.liveness import Liveness
from speckleqc.settings.mqtt import MqttSettings

KEEPALIVE_S = 10  # a silent link is noticed after twice this
CONNECT_S = 3
HANDSHAKE_S = 10
DEAD_NETWORK_MS = 20_000  # the kernel ends a connection that takes no byte for so long
WINDOW = 20  # messages that may await the broker's answer
READS_PER_POLL = 100
MAX_USER_LENGTH = 200
HEADER_BYTES = 10  # the most that a PUBLISH adds to its topic and payload
TOO_LARGE = "Packet too large"
NO_RETAIN = "does not keep retained messages, which the status needs. In Mosquitto, set retain_available true"
NO_QOS_1 = "does not take messages at QoS 1, which the station needs. In Mosquitto, set max_qos to 1 or 2"
LOGIN = "Check mqtt.username, its password or certificate, and mqtt.protocol"
REFUSALS = {
    "Retain not supported": NO_RETAIN,
    "QoS not supported": NO_QOS_1,
    "Unsupported protocol version": "does not speak this version of MQTT. Change mqtt.protocol",
}
BUSY = ("Server unavailable", "Server busy", "Quota exceeded", "Connection rate exceeded")

# Mosquitto 2.0 answers a message over message_size_limit with this reason. The standard has it only in other
# packets, so paho would end the connection, and the broker's word would look like a broken network.
ReasonCode.names[0x95][TOO_LARGE].append(PacketTypes.PUBACK)

Answered = Callable[[str | None], None]  # gets the broker's reason for a refusal, or None


class LinkDown(Exception):
    """The cause and the cure, to follow 'The broker at host:port'."""


class HungUp(LinkDown):
    """The broker or the network ended the connection."""


class BrokerLimits(NamedTuple):
    """What a broker says of itself, which it does only under MQTT 5."""

    packet_bytes: int = 2**28
    unanswered: int = WINDOW
    retain: bool = True
    qos: int = 2

    def check(self, *, retain: bool) -> None:
        """Raise LinkDown if the broker lacks QoS 1, or retained messages where they are needed."""
        if self.qos < 1:
            raise LinkDown(NO_QOS_1)
        if retain and not self.retain:
            raise LinkDown(NO_RETAIN)


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    earliest_s: float = 0  # monotonic; it reached this machine no sooner, however late it was read
    user: str | None = None  # as its sender states it, in the MQTT 5 user property of that name


class Connection:
    def __init__(
        self,
        mqtt: MqttSettings,
        credentials: Credentials,
        client_id: str,
        will: Message | None,
        patience: int = 1,
    ) -> None:
        """Returns once CONNECT is sent. Raises LinkDown, as do `subscribe` and `poll`."""
        self.unanswered: dict[int, Answered] = {}  # oldest first
        self.limits = BrokerLimits()
        self.liveness = Liveness(KEEPALIVE_S, patience)
        self._last_mid: int | None = None
        self._answers: list[tuple[int, ReasonCode | None]] = []
        self._messages: list[Message] = []
        self._connack: tuple[ReasonCode, Any] | None = None
        self._suback: list[ReasonCode] | None = None
        self._ended_for: str | None = None  # the broker's reason, if it gave one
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
        client.on_publish = lambda _c, _u, mid, reason, _p: self._answers.append((mid, reason))
        client.on_unsubscribe = lambda _c, _u, mid, _r, _p: self._answers.append((mid, None))
        client.on_disconnect = self._note_disconnect
        client.on_message = self._note_message
        try:
            client.connect(mqtt.host, mqtt.broker_port, self.liveness.keepalive_s)  # with a clean session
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
        with suppress(AttributeError):  # Linux only
            self._set_option(socket.TCP_USER_TIMEOUT, DEAD_NETWORK_MS)

    @property
    def room(self) -> int:
        """How many more messages may be published before the broker answers."""
        if self._client.want_write():
            return 0
        return min(WINDOW, self.limits.unanswered) - len(self.unanswered)

    def await_acceptance(self) -> None:
        """Wait until the broker has accepted the connection, and note its limits."""
        deadline_s = time.monotonic() + HANDSHAKE_S
        while self._connack is None:
            self._handshake(deadline_s)
        reason, told = self._connack
        if reason.is_failure:
            cure = "See its log" if str(reason) in BUSY else LOGIN
            raise LinkDown(REFUSALS.get(str(reason), f"refused the connection ({reason}). {cure}"))
        self.limits = BrokerLimits(
            getattr(told, "MaximumPacketSize", self.limits.packet_bytes),
            getattr(told, "ReceiveMaximum", self.limits.unanswered),
            bool(getattr(told, "RetainAvailable", self.limits.retain)),
            getattr(told, "MaximumQoS", self.limits.qos),
        )
        self.liveness.ping_every_s = min(KEEPALIVE_S, getattr(told, "ServerKeepAlive", 0) or KEEPALIVE_S)

    def subscribe(self, topics: Sequence[str]) -> list[str]:
        """Wait until the broker has accepted the connection and the topics. Returns those that it refused."""
        self.await_acceptance()
        deadline_s = time.monotonic() + HANDSHAKE_S
        self._client.subscribe([(topic, 1) for topic in topics])
        while self._suback is None:
            self._handshake(deadline_s)
        return [topic for topic, granted in zip(topics, self._suback, strict=False) if granted.is_failure]

    def publish(self, topic: str, payload: bytes, answered: Answered, *, retain: bool = False) -> None:
        """At QoS 1. `answered` is called from a later `poll`, unless the connection ends first."""
        self._sent(self._client.publish(topic, payload, qos=1, retain=retain).mid, len(payload), answered)

    def publish_as(self, user: str, topic: str, payload: bytes, answered: Answered) -> None:
        """Like `publish`, and under MQTT 5 it names the user."""
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.UserProperty = ("user", user)
        named = properties if self._client.protocol == MQTTProtocolVersion.MQTTv5 else None
        self._sent(self._client.publish(topic, payload, qos=1, properties=named).mid, len(payload), answered)

    def publish_once(self, topic: str, payload: bytes) -> None:
        """At QoS 0, which has no answer."""
        self._sent(self._client.publish(topic, payload).mid, len(payload), None)

    def ping(self, answered: Answered) -> None:
        """Ask for any answer, which shows that the broker has read all that went before."""
        self._sent(self._client.unsubscribe("speckleqc/none")[1] or 0, 0, answered)

    def ask_retained(self, topic: str) -> None:
        """The topic's retained message, and no later ones, comes from `poll` before this is answered."""
        self._client.subscribe(topic)
        self._sent(self._client.unsubscribe(topic)[1] or 0, 0, lambda refusal: None)

    def fits(self, topic: str, payload: bytes) -> bool:
        return len(topic.encode()) + len(payload) + HEADER_BYTES <= self.limits.packet_bytes

    def poll(self, timeout_s: float, wake: socket.socket | None = None) -> list[Message]:
        """Wait for the broker or for `wake`, pass on the broker's answers, and return what it sent."""
        self._exchange(0 if self._messages or self._answers else timeout_s, wake)
        answers, self._answers = self._answers, []
        for mid, reason in answers:
            if answered := self.unanswered.pop(mid, None):
                if mid == self._last_mid:
                    self.liveness.all_answered()
                answered(str(reason) if reason and reason.is_failure else None)
        messages, self._messages = self._messages, []
        if not messages and not self._client.socket():
            if self._ended_for:
                raise HungUp(f"closed the connection ({self._ended_for}). See its log")
            raise HungUp("closed the connection, or the network broke it. See its log, and check the network")
        if self.liveness.silent:
            raise LinkDown("went silent. Check the network")
        if self.liveness.ping_due():
            self.ping(lambda refusal: None)
        return messages

    def disconnect(self) -> None:
        """With the reason that Sparkplug asks for. MQTT 3.1.1 has none, and drops the will."""
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def close(self) -> None:
        if sock := self._client.socket():
            sock.close()

    def _sent(self, mid: int, size_bytes: int, answered: Answered | None) -> None:
        self._last_mid = mid
        self.liveness.sent(size_bytes)
        if answered:
            self.unanswered[mid] = answered

    def _handshake(self, deadline_s: float) -> None:
        if not self._client.socket() or time.monotonic() > deadline_s:
            raise HungUp(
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
            self.liveness.heard()
        # A broker with Nagle's algorithm on holds the next command for 40 ms unless we acknowledge now.
        with suppress(AttributeError):  # Linux only
            self._set_option(socket.TCP_QUICKACK)
        self._client.loop_write()

    def _note_disconnect(
        self, _client: Client, _data: Any, flags: DisconnectFlags, reason: ReasonCode, _properties: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._ended_for = str(reason)

    def _note_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        user = dict(getattr(message.properties, "UserProperty", ())).get("user", "")[:MAX_USER_LENGTH] or None
        self._messages.append(
            Message(message.topic, bytes(message.payload), message.retain, self._empty_s, user)
        )

    def _readable(self) -> bool:
        if not (sock := self._client.socket()):
            return False
        decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()
        return bool(decrypted or select.select([sock], [], [], 0)[0])

    def _set_option(self, option: int, value: int = 1) -> None:
        if isinstance(sock := self._client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, option, value)


def ask_limits(mqtt: MqttSettings, credentials: Credentials) -> BrokerLimits:
    """Ask on a short MQTT 5 connection. A broker that cannot say is taken to have no limits."""
    version_5, client_id = mqtt.model_copy(update={"protocol": "5"}), f"speckleqc-{secrets.token_hex(6)}"
    with suppress(LinkDown), closing(Connection(version_5, credentials, client_id, None)) as connection:
        connection.await_acceptance()
        connection.disconnect()
        return connection.limits
    return BrokerLimits()
