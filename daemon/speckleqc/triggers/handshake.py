"""The PLC handshake, as registers. docs/plc.md has the map and the sequence."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from speckleqc.health import Health
from speckleqc.records.commands import Inspect, Reply, SelectRecipe, Submit, TakeReference
from speckleqc.records.result import Result

log = logging.getLogger(__name__)


class Request(NamedTuple):
    """What the PLC writes. The trigger is last, so that it lands last however a driver splits a write."""

    part_high: int = 0
    part_low: int = 0
    recipe: int = 0
    take_reference: int = 0  # 1 takes one, 2 may replace one
    trigger: int = 0


class Answer(NamedTuple):
    """What the PLC reads."""

    ready: int = 0
    busy: int = 0
    acknowledge: int = 0
    result_valid: int = 0
    verdict: int = 0
    cause: int = 0
    result_id_high: int = 0
    result_id_low: int = 0
    part_high: int = 0
    part_low: int = 0
    recipe: int = 0
    overruns: int = 0
    heartbeat: int = 0


class Verdict(IntEnum):
    NONE = 0
    PASS = 1
    FAIL = 2
    INVALID = 3
    REFERENCE_TAKEN = 4


class Cause(IntEnum):
    """Of an INVALID that the PLC can do something about."""

    NONE = 0
    OVERRUN = 1
    OUT_OF_STEP = 2
    REFUSED = 3


class Recipes(Protocol):
    @property
    def number(self) -> int: ...

    @property
    def names(self) -> Mapping[int, str]: ...


@dataclass
class Cycle:
    """One trigger's own verdict. The next trigger gets a new one, so none can be left over."""

    request: Request
    result_id: int = 0
    verdict: Verdict = Verdict.NONE
    cause: Cause = Cause.NONE
    reconnected: bool = False

    def refuse(self, cause: Cause, why: str | None) -> None:
        if self.cause is not cause:
            log.warning("PLC trigger %d is INVALID: %s", self.request.trigger, why)
        self.verdict, self.cause = Verdict.INVALID, cause


class Handshake:
    def __init__(self, submit: Submit, recipes: Recipes, ready: Callable[[], bool], health: Health) -> None:
        self.request = Request()
        self._submit = submit
        self._recipes = recipes
        self._ready = ready
        self._health = health
        self._lock = threading.RLock()
        self._in_step = False  # until the PLC writes trigger 0, a trigger may be one from before a restart
        self._cycle: Cycle | None = None
        self._underway: Cycle | None = None  # stays set if the PLC gives up on it
        self._heartbeat = 0

    def write(self, address: int, values: Sequence[int]) -> None:
        """Acts before the write is confirmed, so that no read after it can show an earlier verdict."""
        with self._lock:
            old = self.request
            new = self.request = Request(*old[:address], *values, *old[address + len(values) :])
            wrote_trigger = address + len(values) == len(new)
            if not new.trigger:
                self._in_step |= wrote_trigger
                self._cycle = None
            elif new.trigger != old.trigger:
                self._begin(Cycle(new))
            elif self._cycle and (new != old or (wrote_trigger and self._cycle.reconnected)):
                self._cycle.refuse(Cause.OUT_OF_STEP, "The trigger stayed set, so this may be another part.")

    def answer(self) -> Answer:
        with self._lock:
            cycle = self._cycle or Cycle(Request())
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
                overruns=self._health.counters().get("plc_overruns", 0) & 0xFFFF,
                heartbeat=self._heartbeat & 0xFFFF,
            )

    def on_connection(self) -> None:
        with self._lock:
            if self._cycle:
                self._cycle.reconnected = True

    def on_result(self, result: Result) -> None:
        with self._lock:
            cycle = self._cycle
            late = any(reason.code == "overrun" for reason in result.reasons)
            if self._underway and self._underway.result_id == result.id:
                self._underway = None
            if cycle and cycle.result_id == result.id and cycle.verdict is Verdict.NONE:
                cycle.verdict, cycle.cause = Verdict[result.verdict], Cause.OVERRUN if late else Cause.NONE

    def beat(self) -> None:
        self._heartbeat += 1

    def _begin(self, cycle: Cycle) -> None:
        self._cycle, request = cycle, cycle.request
        part_number = request.part_high << 16 | request.part_low
        part_id = str(part_number) if part_number else None
        if self._underway:
            self._health.count("plc_overruns")
        if not self._in_step:
            cycle.refuse(
                Cause.OUT_OF_STEP, "It may date from before the station started. Write trigger 0 first."
            )
        elif error := self._select(request.recipe):
            cycle.refuse(Cause.REFUSED, error)
        elif request.take_reference > 2:
            cycle.refuse(Cause.REFUSED, f"'take reference' is {request.take_reference}. Write 0, 1 or 2.")
        else:
            self._underway = cycle
            order = TakeReference(command="reference", part_id=part_id, replace=request.take_reference == 2)
            command = order if request.take_reference else Inspect(command="inspect", part_id=part_id)
            self._submit(command).add_done_callback(lambda reply: self._on_reply(cycle, reply))

    def _select(self, number: int) -> str | None:
        if number in (0, self._recipes.number):
            return None
        if number not in self._recipes.names:
            return f"The station has no recipe {number}. Add it to other_recipes."
        return self._submit(SelectRecipe(command="recipe", name=self._recipes.names[number])).result().error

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
