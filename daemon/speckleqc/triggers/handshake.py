"""The PLC handshake. docs/plc.md has the sequence."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from speckleqc.health import Health
from speckleqc.records.commands import Command, Inspect, Reply, SelectRecipe, Submit, TakeReference
from speckleqc.records.event import Origin
from speckleqc.records.result import Result
from speckleqc.triggers.registers import Answer, Cause, PlcRequest, Verdict, figure_registers
from speckleqc.triggers.submitting import submit_safely

log = logging.getLogger(__name__)


class Recipes(Protocol):
    @property
    def number(self) -> int: ...

    @property
    def names(self) -> Mapping[int, str]: ...


@dataclass
class Cycle:
    """One trigger's own verdict. The next trigger gets a new one, so none can be left over."""

    request: PlcRequest
    received_s: float | None = None  # on the monotonic clock
    recipe_name: str | None = None  # that the request's recipe number stood for
    result_id: int = 0
    verdict: Verdict = Verdict.NONE
    cause: Cause = Cause.NONE
    figures: dict[str, float | None] = field(default_factory=dict)

    def refuse(self, cause: Cause, why: str | None) -> None:
        if self.cause is not cause:
            log.warning("PLC trigger %d is INVALID: %s", self.request.trigger, why)
        self.verdict, self.cause, self.figures = Verdict.INVALID, cause, {}


@dataclass(eq=False)
class Client:
    """One connection. All share the registers, but none is shown another's verdict for its own trigger."""

    address: str | None
    cycle: Cycle | None = None  # of its last trigger, until it writes trigger 0 itself
    written: dict[int, int] = field(default_factory=dict)  # by address, since it last began a part


class Handshake:
    def __init__(self, submit: Submit, recipes: Recipes, ready: Callable[[], bool], health: Health) -> None:
        self.request = PlcRequest()
        self.last_writer: Client | None = None
        self.health = health
        self._submit = submit
        self._recipes = recipes
        self._ready = ready
        self._lock = threading.RLock()
        self._in_step = False  # until the PLC writes trigger 0, a trigger may be one from before a restart
        self._cycle: Cycle | None = None
        self._underway: Cycle | None = None  # stays set if the PLC gives up on it
        self._unread: dict[int, Client] = {}  # who may still wait for a verdict, by trigger value
        self._heartbeat = 0

    def write(self, client: Client, address: int, values: Sequence[int]) -> None:
        """Acts before the write is confirmed, so that no read after it can show an earlier verdict."""
        received_s = time.monotonic()
        with self._lock:
            old, self.last_writer = self.request, client
            new = self.request = PlcRequest(*old[:address], *values, *old[address + len(values) :])
            wrote_trigger = address + len(values) == len(new)
            client.written.update(enumerate(values, address))
            if not new.trigger:
                self._in_step |= wrote_trigger
                self._cycle = None
            elif new.trigger != old.trigger:
                self._begin(client, Cycle(new, received_s))
            elif self._cycle and (new != old or (wrote_trigger and client.cycle is not self._cycle)):
                self._cycle.refuse(Cause.OUT_OF_STEP, "The trigger stayed set, so this may be another part.")
            if wrote_trigger:
                client.cycle = self._cycle

    def answer(self, client: Client, *, verdict_read: bool = True) -> Answer:
        with self._lock:
            cycle = self._shown_to(client)
            if verdict_read and cycle is self._cycle and cycle.verdict is not Verdict.NONE:
                self._unread.pop(cycle.request.trigger, None)
            busy = self._underway is not None
            return Answer(
                ready=int(self._in_step and not self._cycle and not busy and self._ready()),
                busy=int(busy),
                acknowledge=cycle.request.trigger,
                result_valid=int(cycle.verdict is not Verdict.NONE),
                verdict=int(cycle.verdict),
                cause=int(cycle.cause),
                result_id_high=cycle.result_id >> 16 & 0xFFFF,
                result_id_low=cycle.result_id & 0xFFFF,
                part_high=cycle.request.part_high,
                part_low=cycle.request.part_low,
                recipe=self._recipes.number,
                overruns=self.health.counters().get("plc_overruns", 0) & 0xFFFF,
                heartbeat=self._heartbeat & 0xFFFF,
            )

    def registers(self, client: Client, figures: Sequence[str], *, verdict_read: bool) -> list[int]:
        """The answer, and then these figures of the same part."""
        with self._lock:
            values = [self._shown_to(client).figures.get(name) for name in figures]
            return [*self.answer(client, verdict_read=verdict_read), *figure_registers(values)]

    def on_result(self, result: Result) -> None:
        with self._lock:
            cycle = self._cycle
            late = any(reason.code == "overrun" for reason in result.reasons)
            if self._underway and self._underway.result_id == result.id:
                self._underway = None
            if cycle and cycle.result_id == result.id and cycle.verdict is Verdict.NONE:
                cycle.verdict, cycle.cause = Verdict[result.verdict], Cause.OVERRUN if late else Cause.NONE
                cycle.figures = {figure.name: figure.value for figure in result.figures}
                if cycle.recipe_name and cycle.recipe_name != result.recipe.name:
                    cycle.refuse(Cause.OUT_OF_STEP, "The recipe was changed just as this trigger came.")

    def beat(self) -> None:
        self._heartbeat += 1

    def _shown_to(self, client: Client) -> Cycle:
        if self._cycle and client.cycle and client.cycle is not self._cycle:
            return Cycle(client.cycle.request, verdict=Verdict.INVALID, cause=Cause.OUT_OF_STEP)
        return self._cycle or Cycle(PlcRequest())

    def _begin(self, client: Client, cycle: Cycle) -> None:
        self._cycle, request = cycle, cycle.request
        part_number = request.part_high << 16 | request.part_low
        part_id = str(part_number) if part_number else None
        if self._underway:
            self.health.count("plc_overruns")
        if doubt := self._doubt(client, request):
            cycle.refuse(Cause.OUT_OF_STEP, doubt)
        elif request.take_reference > 2:
            cycle.refuse(Cause.REFUSED, f"'take reference' is {request.take_reference}. Write 0, 1 or 2.")
        elif error := self._select(client, request.recipe):
            cycle.refuse(Cause.REFUSED, error)
        else:
            self._underway, cycle.recipe_name = cycle, self._recipes.names.get(request.recipe)
            order = TakeReference(command="reference", part_id=part_id, replace=request.take_reference == 2)
            command = order if request.take_reference else Inspect(command="inspect", part_id=part_id)
            self._send(client, command, cycle.received_s).add_done_callback(
                lambda reply: self._on_reply(cycle, reply)
            )
        self._unread[request.trigger] = client
        client.written.clear()

    def _doubt(self, client: Client, request: PlcRequest) -> str | None:
        """Why a new trigger may not be for the part that is in front of the camera."""
        if not self._in_step:
            return "It may date from before the station started. Write trigger 0 first."
        if self._unread.get(request.trigger, client) is not client:
            return "Another connection may still wait for a verdict under this value. Count the trigger up."
        repeated = client.cycle and client.cycle.request.trigger == request.trigger
        if repeated or any(request[address] != value for address, value in client.written.items()):
            return "Another connection has changed what this one wrote. Let only one client write."
        return None

    def _select(self, client: Client, number: int) -> str | None:
        if number in (0, self._recipes.number):
            return None
        if number not in self._recipes.names:
            return f"The station has no recipe {number}. Add it to other_recipes."
        return (
            self._send(client, SelectRecipe(command="recipe", name=self._recipes.names[number]))
            .result()
            .error
        )

    def _send(self, client: Client, command: Command, received_s: float | None = None) -> Future[Reply]:
        return submit_safely(
            self._submit, command, received_s, Origin(interface="modbus", user=client.address)
        )

    def _on_reply(self, cycle: Cycle, future: Future[Reply]) -> None:
        reply = future.result()
        with self._lock:
            if reply.id is not None:
                cycle.result_id = reply.id
                return
            if self._underway is cycle:
                self._underway = None
            if not reply.ok:
                cycle.refuse(Cause.REFUSED, reply.error)
            elif cycle.verdict is Verdict.NONE:
                cycle.verdict = Verdict.REFERENCE_TAKEN
