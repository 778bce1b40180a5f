"""The `mqtt` and `sparkplug` sections of a station."""

from typing import Literal

from pydantic import model_validator

from speckleqc.settings.section import LOOPBACK, LOOPBACK_NAMES, FilePath, Port, Section, Text, TopicName

PLAIN_PORT, TLS_PORT = 1883, 8883


def topic_prefix(station: str) -> str:
    return f"speckleqc/{station}/"


class MqttSettings(Section):
    host: Text = LOOPBACK
    port: Port | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    username: Text | None = None
    password_file: FilePath | None = None
    password_credential: TopicName | None = None  # a name given to systemd's LoadCredential=
    tls: bool | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    @property
    def uses_tls(self) -> bool:
        """Unless `tls` says otherwise, a password never leaves this machine in the clear."""
        if self.tls is not None:
            return self.tls
        exposed = self._has_password and self.host not in LOOPBACK_NAMES
        return bool(exposed or self.ca_file or self.cert_file or self.port == TLS_PORT)

    @property
    def broker_port(self) -> int:
        return self.port or (TLS_PORT if self.uses_tls else PLAIN_PORT)

    @property
    def _has_password(self) -> bool:
        return bool(self.password_file or self.password_credential)

    @model_validator(mode="after")
    def _consistent(self) -> "MqttSettings":
        if "/" in self.host or " " in self.host or self.host.count(":") == 1:
            raise ValueError("needs a bare name or address as 'host'. Put the port under 'port'")
        if self.password_file and self.password_credential:
            raise ValueError("has both 'password_file' and 'password_credential'. Delete one")
        if self._has_password and not self.username:
            raise ValueError("has a password but no 'username'. Add it")
        if self.key_file and not self.cert_file:
            raise ValueError("has a 'key_file' but no 'cert_file'. Add it")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("has certificates, but 'tls' is false. Delete one or the other")
        return self


class SparkplugSettings(Section):
    group: TopicName
    primary_host: TopicName | None = None
    datasets: bool = True  # some hosts reject a whole birth that holds one
