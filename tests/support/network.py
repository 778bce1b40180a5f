"""A network between a station and its broker, on loopback, that can be made slow or made to break."""

import socket
import threading
import time
from contextlib import suppress

CHUNK_BYTES = 8192


class Network:
    """Runs inside `with`. A station connects to `port`."""

    def __init__(self, broker_port, *, bytes_per_s=None):
        self.bytes_per_s = bytes_per_s  # of each connection, each way
        self.breaks_at = lambda data, passed_bytes: False  # asked of all that the station sends
        self.breaks = 0
        self._broker_port = broker_port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def break_next(self, times, text):
        """End the next connections as soon as the station sends this text, which the broker never gets."""
        until = self.breaks + times
        self.breaks_at = lambda data, passed_bytes: self.breaks < until and text in data

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._server.accept()[:1], daemon=True).start()

    def _carry(self, station):
        with station, suppress(OSError), socket.create_connection(("127.0.0.1", self._broker_port)) as broker:
            for end in (station, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pump, args=(broker, station, False), daemon=True)
            back.start()
            self._pump(station, broker, True)
            back.join()

    def _pump(self, source, target, from_station):
        passed_bytes = 0
        with suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                if from_station and self.breaks_at(data, passed_bytes):
                    self.breaks += 1
                    break
                if bytes_per_s := self.bytes_per_s:
                    time.sleep(len(data) / bytes_per_s)
                target.sendall(data)
                passed_bytes += len(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
