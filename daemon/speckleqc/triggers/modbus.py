"""The handshake's registers on Modbus TCP."""

import asyncio
import socket
import struct
import threading
import time
from contextvars import ContextVar
from typing import Any, cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from speckleqc.errors import InputError
from speckleqc.settings.triggers import ModbusTrigger
from speckleqc.triggers.handshake import Client, Handshake
from speckleqc.triggers.registers import Answer, PlcRequest

ANSWER_ADDRESS = 100
VERDICT_ADDRESS = ANSWER_ADDRESS + Answer._fields.index("verdict")
REGISTER_FUNCTIONS = (3, 4, 6, 16, 23)  # no coils, no masked write and no diagnostics
ERROR_FLAG = 0x80  # in the function code of a response
MAX_CONNECTIONS = 64  # pymodbus itself refuses any after 100
PROBE_AFTER_S = 60  # the kernel then asks whether a silent client is still there

_asking: ContextVar[Client] = ContextVar("asking")  # pymodbus does not tell its registers who asks


class ModbusServer:
    def __init__(self, settings: ModbusTrigger, handshake: Handshake) -> None:
        self._address = (settings.host, settings.port)
        self._figures = settings.figures
        self._handshake = handshake
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        try:
            self._server = self._loop.run_until_complete(self._listen())
        except RuntimeError:
            self._loop.close()
            host, port = self._address
            raise InputError(
                f"Cannot listen for Modbus on {host}:{port}. Set trigger.host to an address of this PC, "
                "and trigger.port to a free port above 1023."
            ) from None
        self._thread.start()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> ModbusTcpServer:
        answers = len(Answer._fields) + 2 * len(self._figures)
        blocks = [
            SimData(0, count=len(PlcRequest._fields), datatype=DataType.REGISTERS),
            SimData(ANSWER_ADDRESS, count=answers, datatype=DataType.REGISTERS, readonly=True),
        ]
        any_unit = SimDevice(0, blocks, action=self._access)
        server = _Listener(any_unit, self._address, self._handshake)
        await server.serve_forever(background=True)
        for listener in cast(asyncio.Server, server.transport).sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, PROBE_AFTER_S)
        return server

    async def _access(
        self,
        _function: int,
        _start: int,
        address: int,
        count: int,
        registers: list[int],
        written: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        client = _asking.get()
        if written:
            if address + count > len(PlcRequest._fields):
                return ExcCodes.ILLEGAL_ADDRESS
            self._handshake.write(client, address, written)
        verdict_read = address <= VERDICT_ADDRESS < address + count
        answer = self._handshake.registers(client, self._figures, verdict_read=verdict_read)
        registers[ANSWER_ADDRESS : ANSWER_ADDRESS + len(answer)] = answer
        return None


class _Listener(ModbusTcpServer):
    """Always has room for a new connection, as a PLC that loses power leaves its old one open."""

    def __init__(self, device: SimDevice, address: tuple[str, int], handshake: Handshake) -> None:
        super().__init__(device, address=address)
        self._handshake = handshake
        self._connections: set[_Connection] = set()

    def callback_new_connection(self) -> "_Connection":
        return _Connection(self)

    def admit(self, new: "_Connection") -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            others = [each for each in self._connections if each.client is not self._handshake.last_writer]
            longest_silent = min(others, key=lambda each: each.heard_s)
            self._connections.remove(longest_silent)
            longest_silent.close()
            self._handshake.health.alarm(
                "plc_connections",
                f"{MAX_CONNECTIONS} Modbus connections are open, so each new one ends the one that has been "
                "silent longest. Find the client that does not close its connections.",
            )
        self._connections.add(new)

    def release(self, old: "_Connection") -> None:
        self._connections.discard(old)
        if len(self._connections) <= MAX_CONNECTIONS // 2:
            self._handshake.health.clear("plc_connections")


class _Connection(ServerRequestHandler):
    def __init__(self, listener: _Listener) -> None:
        super().__init__(listener, None, None, None)
        self._listener = listener
        self.heard_s = time.monotonic()

    def callback_connected(self) -> None:
        super().callback_connected()
        peer = self.transport.get_extra_info("peername")  # None if it has gone already
        self.client = Client(peer and peer[0])
        self._listener.admit(self)

    def callback_disconnected(self, exc: Exception | None) -> None:
        super().callback_disconnected(exc)
        self._listener.release(self)

    async def handle_request(self, pdu: Any, addr: Any = None) -> None:
        self.heard_s = time.monotonic()
        if pdu.function_code & ~ERROR_FLAG in REGISTER_FUNCTIONS:
            _asking.set(self.client)
            await super().handle_request(pdu, addr)
        else:
            # Packed here, as pymodbus's class for it differs between 3.16 and 3.17.
            refusal = bytes([pdu.dev_id, pdu.function_code | ERROR_FLAG, ExcCodes.ILLEGAL_FUNCTION])
            self.send(struct.pack(">3H", pdu.transaction_id, 0, len(refusal)) + refusal)
