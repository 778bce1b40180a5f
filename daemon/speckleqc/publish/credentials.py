"""The password and certificates of a link. No error here quotes a secret."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.settings.mqtt import MqttSettings
from speckleqc.settings.station import Station

MAX_PASSWORD_BYTES = 65_535  # MQTT's limit


@dataclass(frozen=True)
class Credentials:
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None


def load_credentials(mqtt: MqttSettings) -> Credentials:
    return Credentials(_password(mqtt), _tls(mqtt))


def login_of(mqtt: MqttSettings, user: str, password: str) -> tuple[MqttSettings, Credentials]:
    """For another user of the station's broker."""
    # Settings that name a password turn TLS on, unless the broker is on this machine.
    other = mqtt.model_copy(update={"username": user, "password_file": None, "password_credential": "typed"})
    return other, Credentials(password, _tls(other))


def check_link(station: Station) -> None:
    """Raise InputError for an unusable file. A systemd credential exists only inside the unit."""
    if not station.mqtt.password_credential:
        _password(station.mqtt)
    _tls(station.mqtt)


def _password(mqtt: MqttSettings) -> str | None:
    path = mqtt.password_file
    if name := mqtt.password_credential:
        if "CREDENTIALS_DIRECTORY" not in os.environ:
            raise InputError(
                f"mqtt.password_credential is set, but systemd passed no credentials. Add "
                f"'LoadCredential={name}:/path/to/file' to the unit, or use mqtt.password_file."
            )
        path = Path(os.environ["CREDENTIALS_DIRECTORY"], name)
    if not path:
        return None
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PASSWORD_BYTES + 1)
        password = content.decode("utf-8-sig").strip("\r\n")
    except OSError as error:  # without the name, which may be the password itself, typed in the wrong place
        raise InputError(
            f"Cannot read the password file in {path.parent}: {error.strerror}. Check its name and owner."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"The MQTT password in {path} is not UTF-8 text. Save it as UTF-8.") from None
    if not password or "\n" in password or len(content) > MAX_PASSWORD_BYTES:
        raise InputError(f"{path} does not hold one MQTT password. Put it there alone, on one line.")
    return password


def _tls(mqtt: MqttSettings) -> ssl.SSLContext | None:
    if not mqtt.uses_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=mqtt.ca_file)
    except OSError as error:
        raise InputError(
            f"Cannot use mqtt.ca_file {mqtt.ca_file}: {error.strerror}. "
            "Give the PEM certificate of the authority that signed the broker's."
        ) from None
    # Python 3.13 turns this on, and then refuses the authorities that most plants made with openssl.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if mqtt.cert_file:
        try:
            context.load_cert_chain(mqtt.cert_file, mqtt.key_file, password="")  # never prompt
        except OSError as error:
            raise InputError(
                f"Cannot use mqtt.cert_file {mqtt.cert_file} with the key in {mqtt.key_file or 'it'}: "
                f"{error.strerror}. Give a PEM certificate and its own key, without a passphrase."
            ) from None
    return context
