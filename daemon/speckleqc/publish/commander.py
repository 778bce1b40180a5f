"""Sends commands to a running station through its broker, as a control system does."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from speckleqc.errors import InputError
from speckleqc.publish.connection import Connection, LinkDown
from speckleqc.publish.credentials import Credentials
from speckleqc.records.commands import Command, Reply
from speckleqc.settings.mqtt import MqttSettings, topic_prefix

REPLY_S = 15


class Commander:
    """Raises InputError if the broker or the station does not answer."""

    def __init__(self, station: str, mqtt: MqttSettings, credentials: Credentials, user: str) -> None:
        self._prefix = topic_prefix(station)
        self._mqtt = mqtt
        self._user = user
        with self._explained():
            self._connection = Connection(mqtt, credentials, f"speckleqc-{secrets.token_hex(6)}", None)
            self._connection.subscribe([self._prefix + "reply"])

    def ask(self, command: Command) -> dict[str, Any]:
        """The reply, with all its keys."""
        request_id, deadline_s = secrets.token_hex(8), time.monotonic() + REPLY_S
        payload = command.model_copy(update={"request_id": request_id}).to_json().encode()
        with self._explained():
            self._connection.publish_as(self._user, self._prefix + "command", payload, self._check_taken)
            while (left_s := deadline_s - time.monotonic()) > 0:
                for message in self._connection.poll(min(left_s, 1)):
                    with suppress(ValueError):
                        if Reply.model_validate_json(message.payload).request_id == request_id:
                            return dict(json.loads(message.payload))
        raise InputError(
            f"The station did not answer in {REPLY_S} s. Check that it runs, and that the broker lets this "
            f"login write {self._prefix}command and read {self._prefix}reply."
        )

    def close(self) -> None:
        self._connection.disconnect()
        self._connection.close()

    def _check_taken(self, refusal: str | None) -> None:
        if refusal:
            raise LinkDown(
                f"refused {self._prefix}command ({refusal}). Add --login with a user who may command"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LinkDown as error:
            raise InputError(f"The broker at {self._mqtt.host}:{self._mqtt.broker_port} {error}.") from None
