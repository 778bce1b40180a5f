"""A real daemon on Mosquitto, with both formats on, and a subscriber that notes when each result arrives."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from tqdm import trange

from speckleqc.health import Health
from speckleqc.records.result import Result, Trigger
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.service.demo_line import free_port
from speckleqc.store.database import Database
from speckleqc.store.ids import IdFile
from speckleqc.store.ledger import Ledger

HOST = "127.0.0.1"
MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")


class Subscriber:
    def __init__(self, port: int) -> None:
        kinds = ("status", "summary", "reply", "result", "resent", "NBIRTH", "NDATA")
        self.last: dict[str, bytes] = {}
        self._arrivals = {kind: SimpleQueue[float]() for kind in kinds}
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = self._note
        self._client.on_socket_open = lambda _client, _data, sock: sock.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self._client.connect(HOST, port)
        self._client.subscribe([(f"speckleqc/+/{kind}", 1) for kind in kinds[:5]])
        self._client.subscribe([(f"spBv1.0/+/{kind}/+", 0) for kind in kinds[5:]])
        self._client.loop_start()

    def send(self, command: str, **keys: object) -> None:
        self._client.publish("speckleqc/line-1/command", json.dumps({"command": command, **keys}), qos=1)

    def take(self, kind: str, count: int = 1) -> list[float]:
        """Wait for the next messages of a kind, and give the times at which they came."""
        return [self._arrivals[kind].get(timeout=120) for _ in range(count)]

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _note(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        kind, payload = message.topic.split("/")[2], bytes(message.payload)
        if kind != "NDATA" or b"Result/Id" in payload:
            self.last[kind] = payload
            self._arrivals[kind].put(time.perf_counter())


class Running(NamedTuple):
    subscriber: Subscriber
    pid: int
    start_up_s: float


def folder_on_disk() -> TemporaryDirectory[str]:
    """/tmp may be in memory, where a commit costs nothing. Git ignores what a killed run leaves here."""
    Path("build").mkdir(exist_ok=True)
    return TemporaryDirectory(dir="build")


@contextmanager
def running(folder: Path, **settings: Any) -> Iterator[Running]:
    """A station that replays the folders `speckle` and `microscope`."""
    port = free_port()
    broker = (
        f"listener {port} {HOST}\nallow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 100000\n"
    )
    recipe = {
        "name": "carton",
        "displacement": {"limits": {"max_px": 5}},
        "roughness": {"model": str(SIMULATED_BUNDLE), "limits": {"max_ra_um": 6.3}},
    }
    station = {
        "station": "line-1",
        "recipe": "recipe.yaml",
        "cameras": {role: {"type": "replay", "path": role} for role in ("speckle", "microscope")},
        "mqtt": {"port": port},
        "sparkplug": {"group": "plant"},
    }
    (folder / "mosquitto.conf").write_text(broker)
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    (folder / "station.yaml").write_text(yaml.safe_dump(station | settings))
    with _process(folder, str(MOSQUITTO), "-c", "mosquitto.conf"):
        time.sleep(1)
        launched_s = time.perf_counter()
        with (
            closing(Subscriber(port)) as subscriber,
            _process(folder, sys.executable, "-m", "speckleqc", "run", "station.yaml") as pid,
        ):
            (online_s,) = subscriber.take("status")
            subscriber.take("NBIRTH")
            yield Running(subscriber, pid, online_s - launched_s)


def leave_backlog(folder: Path, result: Result, count: int) -> None:
    """Store copies of a result in a stopped station, as an outage would."""
    health, trigger = Health(), Trigger.model_validate(dict(result))
    with closing(Database(folder / "data", health)) as database, closing(IdFile(folder / "data")) as ids:
        ledger = Ledger(database, ids, ["json", "sparkplug"], health)
        for _ in trange(count, desc="Storing a backlog", disable=None):
            ledger.accept(lambda result_id: trigger.model_copy(update={"id": result_id}), None)
            ledger.commit(result.model_copy(update={"id": ledger.last_id}))


@contextmanager
def _process(folder: Path, *command: str) -> Iterator[int]:
    with (folder / "log").open("a") as log, subprocess.Popen(command, cwd=folder, stderr=log) as process:
        try:
            yield process.pid
        finally:
            process.terminate()
