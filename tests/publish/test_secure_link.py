import logging
import re

import pytest
from support.broker import wait_until
from support.linked import Linked
from support.sparkplug import Host
from support.station import write_station

from speckleqc.errors import InputError
from speckleqc.publish.credentials import check_link, load_credentials
from speckleqc.settings.mqtt import MqttSettings
from speckleqc.settings.station import load_station


def test_under_the_shipped_rules_a_dashboard_reads_but_cannot_command(secure_broker, login, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    scada, dashboard = secure_broker.log_in("scada"), secure_broker.log_in("dashboard")
    with Linked(tmp_path, secure_broker.port, sparkplug={"group": "plant"}, **login) as line:
        dashboard.status()
        Host(dashboard).nth("NBIRTH")
        Host(dashboard).write({"Command/Replace Reference": True})
        dashboard.publish(dashboard.prefix + "result", '{"id": 1, "verdict": "forged"}')
        dashboard.publish("speckleqc/dashboard/status", '{"online": true}')
        dashboard.publish(dashboard.prefix + "command", '{"command": "reference"}').wait_for_publish()
        assert scada.inspect()["verdict"] == "PASS"
        Host(scada).write({"Command/Inspect": True})
        dashboard.result(2)
        Host(dashboard).data("Result/Id", 2)
        wait_until(lambda: line.backlog() == line.backlog("sparkplug") == 0)
        assert [command.command for command in line.commands] == ["inspect", "inspect"]
        assert line.health.alarms() == {} and scada.raw("speckleqc/dashboard/#") == []
    assert "secret-of" not in caplog.text + str([message.payload for message in scada.messages])


def test_a_station_cannot_speak_for_another(secure_broker, login, tmp_path):
    with Linked(tmp_path, secure_broker.port, name="line-2", **login) as line:
        line.produce()
        wait_until(lambda: line.alarm("result_refused") and line.alarm("status_refused"))
        assert line.backlog() == 1


def test_a_client_certificate_is_a_login(secure_broker, keys, tmp_path):
    secure_broker.config = re.sub(r"(?m)^#(?=\w)", "", secure_broker.config)
    secure_broker.restart()
    with Linked(tmp_path, secure_broker.port, ca_file=keys / "plant-ca.crt") as line:
        assert "client certificate" in wait_until(lambda: line.alarm("broker"))
    files = {
        "ca_file": keys / "plant-ca.crt",
        "cert_file": keys / "line-1.crt",
        "key_file": keys / "line-1.key",
    }
    with Linked(tmp_path, secure_broker.port, **files) as line:
        line.produce()
        wait_until(lambda: line.backlog() == 0)
        assert line.gaps() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ca_file": "stranger.crt"}, "not trusted"),
        ({"ca_file": None, "tls": True}, "not trusted"),
        ({"host": "localhost"}, "not trusted .*mismatch"),
        ({"ca_file": None}, "mqtt.tls"),
        ({"username": "scada"}, "refused the connection"),
        ({"username": "scada", "protocol": "3.1.1"}, "refused the connection"),
    ],
)
# paho leaves the socket of a failed TLS handshake for Python to close.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
def test_a_link_that_is_not_right_stays_down_and_says_why(
    secure_broker, keys, login, tmp_path, monkeypatch, change, cause
):
    monkeypatch.chdir(keys)
    with Linked(tmp_path, secure_broker.port, **login | change) as line:
        line.produce()
        alarm = wait_until(lambda: line.alarm("broker"))
        assert re.search(cause, alarm) and "secret-of" not in alarm
        assert line.backlog() == 1 and line.links[0].alive


@pytest.mark.parametrize(
    ("settings", "tls", "port"),
    [
        ({}, False, 1883),
        ({"host": "broker.example"}, False, 1883),
        ({"port": 8883}, True, 8883),
        ({"ca_file": "ca.crt"}, True, 8883),
        ({"username": "a", "password_file": "b"}, False, 1883),
        ({"username": "a", "password_file": "b", "host": "broker.example"}, True, 8883),
        ({"username": "a", "password_file": "b", "host": "broker.example", "tls": False}, False, 1883),
    ],
)
def test_a_password_leaves_the_machine_in_the_clear_only_if_asked(settings, tls, port):
    mqtt = MqttSettings(**settings)
    assert (mqtt.uses_tls, mqtt.broker_port) == (tls, port)


@pytest.mark.parametrize("content", [b"007 x", b"007 x\n", b"007 x\r\n\r\n", b"\xef\xbb\xbf007 x\r\n"])
def test_a_password_from_systemd_is_read_as_editors_save_it(tmp_path, monkeypatch, content):
    mqtt = MqttSettings(username="line-1", password_credential="mqtt")
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    with pytest.raises(InputError, match="LoadCredential=mqtt"):
        load_credentials(mqtt)
    (tmp_path / "mqtt").write_bytes(content)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert load_credentials(mqtt).password == "007 x"
    assert "007" not in repr(load_credentials(mqtt))


@pytest.mark.parametrize(
    ("mqtt", "cause"),
    [
        ({"username": "a", "password": "secret-of-a"}, "password_file"),
        ({"username": "a", "password_file": "secret-of-a"}, "Cannot read"),
        ({"username": "a", "password_file": "line-1.key"}, "one MQTT password"),
        ({"password_file": "password"}, "no 'username'"),
        ({"host": "mqtts://a:secret-of-a@broker.example"}, "bare name"),
        ({"host": "broker.example:1883"}, "under 'port'"),
        ({"ca_file": "password"}, "Cannot use mqtt.ca_file"),
        ({"ca_file": "plant-ca.crt", "tls": False}, "'tls' is false"),
        ({"key_file": "line-1.key"}, "no 'cert_file'"),
        ({"cert_file": "line-1.crt", "key_file": "stranger.key"}, "its own key"),
        ({"cert_file": "line-1.crt", "key_file": "locked.key"}, "without a passphrase"),
    ],
)
def test_unusable_settings_are_explained_without_the_secret(keys, mqtt, cause):
    with pytest.raises(InputError, match=cause) as caught:
        check_link(load_station(write_station(keys, frames=[], mqtt=mqtt)))
    assert "secret-of" not in str(caught.value)
