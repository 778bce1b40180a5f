"""The broker, tried with the station's own login. Nothing is published."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from pydantic import ValidationError

from speckleqc.errors import InputError
from speckleqc.publish.connection import Connection, LinkDown, ask_limits
from speckleqc.publish.credentials import load_credentials
from speckleqc.records.presence import Online
from speckleqc.service.doctor.finding import Finding
from speckleqc.settings.mqtt import topic_prefix
from speckleqc.settings.station import Station

STATUS_WAIT_S = 2


def check_broker(station: Station, *, running: bool) -> Iterator[Finding]:
    """Also gives the alarms of a running station, from its retained status."""
    mqtt, prefix = station.mqtt, topic_prefix(station.station)
    broker = f"The broker at {mqtt.host}:{mqtt.broker_port}"
    try:
        credentials = load_credentials(mqtt)
    except InputError as error:
        if mqtt.password_credential:
            cure = "See 'systemctl status speckleqc'."
            yield Finding("WARN", "broker", f"Not tried, as only the service is given the password. {cure}")
        else:
            yield Finding("FAIL", "broker", str(error))
        return
    try:
        ask_limits(mqtt, credentials).check(retain=True)
        with closing(Connection(mqtt, credentials, f"doctor-{secrets.token_hex(6)}", None)) as connection:
            if f"{prefix}command" in connection.subscribe([f"{prefix}command", f"{prefix}status"]):
                raise LinkDown(f"does not let this station hear {prefix}command. Correct its access rules")
            yield Finding(
                "ok", "broker", f"{broker} accepts the station{' over TLS' if mqtt.uses_tls else ''}."
            )
            if running:
                yield from _alarms(connection, f"{prefix}status")
            connection.disconnect()
    except LinkDown as error:
        yield Finding("FAIL", "broker", f"{broker} {error}.")


def _alarms(connection: Connection, topic: str) -> list[Finding]:
    deadline_s = time.monotonic() + STATUS_WAIT_S
    while (left_s := deadline_s - time.monotonic()) > 0:
        for message in connection.poll(left_s):
            with suppress(ValidationError):  # offline, or not a status
                if message.topic == topic:
                    alarms = Online.model_validate_json(message.payload).alarms
                    found = [Finding("FAIL", "alarm", alarm.message) for alarm in alarms]
                    return found or [Finding("ok", "alarm", "The running station reports none.")]
    return [
        Finding("WARN", "alarm", "The broker has no status of the station. See 'systemctl status speckleqc'.")
    ]
