"""The page as one part of a running station."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from speckleqc.errors import InputError
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.settings.section import LOOPBACK_NAMES
from speckleqc.settings.station import Station
from speckleqc.web.app import MAX_BODY_BYTES, Feature, make_app
from speckleqc.web.metrics import Metrics
from speckleqc.web.studio import MAX_WAITING, Studio
from speckleqc.web.views import Views
from speckleqc.web.watch import Watch, WatchedLine
from speckleqc.worker import Worker

THREADS = MAX_WAITING + 8  # so that the verdict never waits behind pictures


class Page(Worker):
    def __init__(
        self,
        station: Station,
        line: WatchedLine,
        status: Callable[[], StationStatus],
        features: Sequence[Feature],
    ) -> None:
        """Raises InputError if it cannot listen."""
        super().__init__("page")
        assert station.web
        listener = _listen(station.web.host, station.web.port)
        on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        self._watch = Watch(station, line, status)
        self._metrics = Metrics(self._watch)
        self._studio = Studio()
        self._sockets: dict[int, Any] = {}
        names = LOOPBACK_NAMES | {station.web.host.lower()} if on_loopback else None
        self.app = make_app(station, [Views(self._watch, self._metrics, self._studio), *features], names)
        self._server: Any = create_server(
            self.app,
            self._sockets,
            sockets=[listener],
            threads=THREADS,
            connection_limit=200,
            channel_timeout=30,
            max_request_header_size=32_000,
            max_request_body_size=MAX_BODY_BYTES,
            ident="speckleqc",
        )

    def on_result(self, result: Result) -> None:
        self._watch.on_result(result)
        self._metrics.on_result(result)

    def run(self) -> None:
        while not self.stopping.is_set():
            wasyncore.loop(timeout=10, use_poll=True, map=self._sockets, count=1)

    def stop(self) -> None:
        self.stopping.set()
        self._server.pull_trigger()
        self.join()
        self._studio.close()
        self._server.task_dispatcher.shutdown(timeout=2)
        wasyncore.close_all(self._sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Cannot serve the page on {host}:{port}: {cause}. "
            "Set web.port to a free port above 1023, and web.host to an address of this PC."
        ) from None
