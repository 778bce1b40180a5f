"""One piece of work on its way through the stages."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from speckleqc.images import Image
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.records.commands import Check, Reply, TakeReference
from speckleqc.records.event import STATION, Origin
from speckleqc.records.reasons import Reason
from speckleqc.records.result import Trigger


@dataclass
class Order:
    """A command that waits for its frame: of a reference, or of the check specimen."""

    command: TakeReference | Check
    origin: Origin = STATION
    reply: Future[Reply] = field(default_factory=Future)

    def answer(self, error: str | None) -> None:
        if not self.reply.done():
            self.reply.set_result(Reply(request_id=self.command.request_id, ok=error is None, error=error))


@dataclass
class Job:
    """Has a trigger, an order, or both where a hardware pulse brings the reference's frame."""

    inspector: Inspector
    part_id: str | None
    triggered_s: float  # on the monotonic clock
    trigger: Future[Trigger | None] | None = None  # gives None if the trigger had to be refused after all
    order: Order | None = None
    doubt: Reason | None = None  # no recipe is chosen, so `inspector` must not judge
    tags: dict[str, str] = field(default_factory=dict)
    frames: dict[str, Image] = field(default_factory=dict)  # by camera, and then "reference"
    faults: dict[str, Reason] = field(default_factory=dict)  # by camera
    findings: Findings = field(default_factory=Findings)

    @property
    def reference_command(self) -> TakeReference | None:
        return self.order.command if self.order and isinstance(self.order.command, TakeReference) else None

    @property
    def origin(self) -> Origin:
        """Who asked for the reference. Without an order, the station takes one by itself."""
        return self.order.origin if self.order else STATION

    @property
    def reference_key(self) -> str | None:
        """The part id that the reference is filed under; None for a standing one."""
        return self.part_id if self.inspector.displacement.per_part else None
