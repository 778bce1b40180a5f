"""A simulated line for the demo: an embedded broker, the real daemon, and a client that plays the SCADA."""

import asyncio
import json
import logging
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue

import yaml
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from speckleqc import defaults
from speckleqc.errors import InputError, Refused, SpeckleError
from speckleqc.images import Image
from speckleqc.records.commands import Reply
from speckleqc.records.event import STATION
from speckleqc.records.result import Result
from speckleqc.store.edits.users import Users
from speckleqc.store.references import References

HOST = "127.0.0.1"
TOPIC = "speckleqc/demo"
RECIPE = "simulated-parts.yaml"
USER = "demo"


class DemoLine:
    def __init__(
        self, client: Client, daemon: subprocess.Popen[bytes], folder: Path, web_port: int, password: str
    ) -> None:
        self.password = password
        self._data_dir = folder / "data"
        self.page_url = f"http://{HOST}:{web_port}/"
        self._client = client
        self._daemon = daemon
        self._log = folder / "daemon.log"
        self._inbox = {name: SimpleQueue[bytes]() for name in ("status", "reply", "result")}
        client.on_message = lambda _client, _data, message: self._inbox[message.topic.rpartition("/")[2]].put(
            bytes(message.payload)
        )
        client.subscribe([(f"{TOPIC}/{name}", 1) for name in self._inbox])
        while not json.loads(self._next("status"))["online"]:
            pass

    def inspect(self, part_id: str) -> Result:
        """Take the part's reference, let the line work on it, and inspect it. Raises Refused."""
        for command in ({"command": "reference", "replace": True}, {"command": "inspect"}):
            self._client.publish(f"{TOPIC}/command", json.dumps({"part_id": part_id, **command}), qos=1)
            reply = Reply.model_validate_json(self._next("reply"))
            if reply.error:
                raise Refused(reply.error)
        while (result := Result.model_validate_json(self._next("result"))).id != reply.id:
            pass  # somebody triggered that one on the page
        return result

    def reference_of(self, result: Result) -> Image | None:
        reference = References(self._data_dir, max_bytes=0).load(result.recipe.name, result.part_id)
        return reference.image if reference else None

    def _next(self, name: str) -> bytes:
        while self._daemon.poll() is None:
            try:
                return self._inbox[name].get(timeout=1)
            except Empty:
                continue
        raise SpeckleError(f"The demo's daemon stopped:\n{self._log.read_text()[-2000:]}")


@contextmanager
def demo_line(folder: Path) -> Iterator[DemoLine]:
    with _broker() as broker_port, (folder / "daemon.log").open("w") as log:
        web_port = free_port()
        station = {
            "station": "demo",
            "recipe": RECIPE,
            "cameras": {"speckle": {"type": "simulated"}, "microscope": {"type": "simulated"}},
            "mqtt": {"port": broker_port, "protocol": "3.1.1"},
            "storage": {"max_results_mb": 50, "max_images_mb": 200, "max_references_mb": 50},
            "web": {"port": web_port},
        }
        shutil.copyfile(Path(defaults.__file__).with_name(RECIPE), folder / RECIPE)  # the page may change it
        password = f"try-{secrets.token_hex(5)}"
        Users(folder / "data").add(USER, "engineer", password, STATION)
        (folder / "station.yaml").write_text(yaml.safe_dump(station))
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect(HOST, broker_port)
        client.loop_start()
        command = [sys.executable, "-m", "speckleqc", "run", str(folder / "station.yaml")]
        with subprocess.Popen(command, stdout=log, stderr=log) as daemon:
            try:
                yield DemoLine(client, daemon, folder, web_port, password)
            finally:
                daemon.terminate()
                client.disconnect()
                client.loop_stop()


@contextmanager
def _broker() -> Iterator[int]:
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise InputError(
            "The demo needs its broker. Install speckleqc with the extra [demo], or: pip install amqtt"
        ) from None
    for noisy in ("amqtt", "asyncio"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    port, loop = free_port(), asyncio.new_event_loop()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def started() -> Broker:
        broker = Broker(config)  # its futures belong to the loop that it is made in
        await broker.start()
        return broker

    broker = loop.run_until_complete(started())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        # From Python 3.12 a shutdown waits for every connection, and amqtt can leave one open for ever.
        futures.wait([asyncio.run_coroutine_threadsafe(broker.shutdown(), loop)], timeout=2)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
