"""A real Mosquitto on a free loopback port, and a client that listens and commands."""

import atexit
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client, topic_matches_sub

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
TIMEOUT_S = 60  # only a failing test waits this long


def free_port():
    """A port that stays free: no other test is given it, and Linux lends no client one below 32768."""
    for port in range(20000, 32768):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0speckleqc-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            atexit.register(claim.close)
            return port
    raise OSError("No port is free")


def wait_until(condition, timeout_s=TIMEOUT_S):
    """The first true value of `condition()`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"Waited {timeout_s} s in vain"
        time.sleep(0.01)
    return value


def strict_json(payload):
    return json.loads(payload, parse_constant=lambda token: pytest.fail(f"{token} is not JSON"))


class Broker:
    """Runs inside `with`. With `persistent`, listeners' sessions outlive a restart, and they miss nothing."""

    def __init__(self, folder, config="allow_anonymous true", *, persistent=False):
        if not MOSQUITTO:
            pytest.skip("Mosquitto is not installed")
        self.folder = Path(folder)
        self.port = free_port()
        self.config = config
        self.persistent = persistent
        self.process = None
        self._listeners = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        for listener in self._listeners:
            listener.close()
        self.stop()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "mosquitto.conf"
        file.write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 100000\n"
            f"persistence {str(self.persistent).lower()}\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\n{self.config}\n"
        )
        with (self.folder / "mosquitto.log").open("a") as log:
            self.process = subprocess.Popen([MOSQUITTO, "-c", file], stdout=log, stderr=log)
        wait_until(self._accepts)

    def stop(self):
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        """Read the access rules again."""
        self.process.send_signal(signal.SIGHUP)

    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def listen(self, station="line-1", **options):
        self._listeners.append(Listener(self.port, station, **options))
        return self._listeners[-1]

    def _accepts(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Listener:
    """Records every message, reconnects by itself, and commands one station."""

    def __init__(self, port, station="line-1", *, topics=("#",), login=None, tls=None):
        self.prefix = f"speckleqc/{station}/"
        self.messages = []
        self._arrived = threading.Condition()
        self._subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        if login:
            self.client.username_pw_set(*login)
        if tls:
            self.client.tls_set_context(tls)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.on_connect = lambda client, *_: client.subscribe([(topic, 1) for topic in topics])
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_disconnect = lambda *_: self._subscribed.clear()
        self.client.on_message = self._record
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        assert self._subscribed.wait(TIMEOUT_S)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def raw(self, pattern):
        """The messages so far whose topic matches."""
        return [message for message in list(self.messages) if topic_matches_sub(pattern, message.topic)]

    def seen(self, name):
        """The JSON so far on one of the station's topics, such as "result"."""
        return [strict_json(message.payload) for message in self.raw(self.prefix + name)]

    def wait(self, condition, timeout_s=TIMEOUT_S):
        """The first true value of `condition()`, which is tried after each message."""
        with self._arrived:
            value = self._arrived.wait_for(condition, timeout_s)
        assert value, f"Waited in vain. Last heard: {[m.payload[:400] for m in self.messages[-4:]]}"
        return value

    def first(self, name, condition):
        """Wait for a message on one of the station's topics that meets `condition`."""
        return self.wait(lambda: next(filter(condition, self.seen(name)), None))

    def status(self, condition=lambda status: True, *, online=True):
        """Wait until the newest status is online (or not) and meets `condition`."""

        def newest():
            statuses = self.seen("status")[-1:]
            return next((s for s in statuses if s["online"] == online and condition(s)), None)

        return self.wait(newest)

    def result(self, result_id):
        return self.first("result", lambda result: result["id"] == result_id)

    def results(self, count):
        """Wait for `count` results. They are in the order of arrival, without repeats."""

        def distinct():
            found = list({result["id"]: result for result in self.seen("result")}.values())
            return len(found) >= count and found

        self.wait(lambda: sum(m.topic == self.prefix + "result" for m in self.messages) >= count)
        return self.wait(distinct)

    def publish(self, topic, payload, *, qos=1, retain=False):
        assert self._subscribed.wait(TIMEOUT_S)
        return self.client.publish(topic, payload, qos, retain)

    def send(self, command, **keys):
        """Send a command without waiting."""
        self.publish(self.prefix + "command", json.dumps({"command": command, **keys}))

    def command(self, command, **keys):
        """Send a command and return its reply."""
        keys.setdefault("request_id", uuid.uuid4().hex)
        earlier = len(self.seen("reply"))
        self.send(command, **keys)
        return self.wait(
            lambda: [r for r in self.seen("reply")[earlier:] if r["request_id"] == keys["request_id"]]
        )[0]

    def inspect(self, **keys):
        """Trigger an inspection and return its result."""
        reply = self.command("inspect", **keys)
        assert reply["ok"], reply
        return self.result(reply["id"])

    def _record(self, client, userdata, message):
        with self._arrived:
            self.messages.append(message)
            self._arrived.notify_all()
