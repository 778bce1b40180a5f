"""The handshake's registers on Modbus TCP."""

import asyncio
import socket
import threading
from typing import cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from speckleqc.errors import InputError
from speckleqc.settings.triggers import ModbusTrigger
from speckleqc.triggers.handshake import Answer, Handshake, Request

ANSWER_ADDRESS = 100
REGISTER_FUNCTIONS = (3, 4, 6, 16, 23)  # no coils, and no masked write


class ModbusServer:
    def __init__(self, settings: ModbusTrigger, handshake: Handshake) -> None:
        self._address = (settings.host, settings.port)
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
        blocks = [
            SimData(0, count=len(Request._fields), datatype=DataType.REGISTERS),
            SimData(ANSWER_ADDRESS, count=len(Answer._fields), datatype=DataType.REGISTERS, readonly=True),
        ]
        any_unit = SimDevice(0, blocks, action=self._access)
        server = ModbusTcpServer(any_unit, address=self._address, trace_connect=self._on_connection)
        await server.serve_forever(background=True)
        # A PLC that loses power leaves its connection open, and pymodbus takes no more than 100.
        for listener in cast(asyncio.Server, server.transport).sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return server

    def _on_connection(self, opened: bool) -> None:
        if opened:
            self._handshake.on_connection()

    async def _access(
        self,
        function: int,
        _start: int,
        address: int,
        count: int,
        registers: list[int],
        written: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        if function not in REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if written:
            if address + count > len(Request._fields):
                return ExcCodes.ILLEGAL_ADDRESS
            self._handshake.write(address, written)
        registers[ANSWER_ADDRESS : ANSWER_ADDRESS + len(Answer._fields)] = self._handshake.answer()
        return None
