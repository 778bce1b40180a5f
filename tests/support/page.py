"""A real daemon with its page on, a broker to command it through, and a plain HTTP client."""

import http.client
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psutil
from support.broker import Broker, Listener, free_port
from support.station import SIZE_PX, Daemon, write_station


@dataclass
class Answer:
    status: int
    headers: object
    body: bytes

    @property
    def text(self):
        return self.body.decode()


@dataclass
class ServedLine:
    daemon: Daemon
    broker: Broker
    scada: Listener
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def inspect(self, part_id):
        """An id that ends in 3 or 6 is a FAIL, and one that ends in 9 is INVALID."""
        self.scada.command("reference", part_id=part_id, replace=True)
        return self.scada.inspect(part_id=part_id)

    def get(self, path, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def painters(self):
        children = psutil.Process(self.daemon.process.pid).children()
        return [each for each in children if "speckleqc.web.painter" in each.cmdline()]


@contextmanager
def served_line(folder, environment=None, web=None, *, ready=True, **station):
    """By default a simulated line with a reference for each part, under a limit of 0.1 mm (2 px)."""
    port = free_port()
    station = {
        "cameras": {"speckle": {"type": "simulated", "size_px": SIZE_PX}},
        "displacement": {"reference": "per_part", "mm_per_px": 0.05, "limits": {"max_mm": 0.1}},
        **station,
    }
    with Broker(folder / "broker") as broker:
        config = write_station(folder, broker.port, web={"port": port, **(web or {})}, **station)
        with Daemon(config, environment) as daemon:
            scada = broker.listen()
            scada.status(lambda status: status["ready"] == ready)
            yield ServedLine(daemon, broker, scada, port)
