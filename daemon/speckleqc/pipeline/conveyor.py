"""The stages in a row: capture, examine, record."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from queue import Queue

from speckleqc.cameras.base import Camera
from speckleqc.errors import Refused, StoreError
from speckleqc.health import Health
from speckleqc.images import Image
from speckleqc.inspection.inspector import Findings
from speckleqc.pipeline.capture import Capture
from speckleqc.pipeline.examination import examine
from speckleqc.pipeline.intake import MAX_WAITING_FRAMES, STOPPING, Intake
from speckleqc.pipeline.job import Job
from speckleqc.pipeline.stage import Stage
from speckleqc.records.reasons import Reason
from speckleqc.records.result import Result
from speckleqc.rules.process_alarms import RejectsInARow
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.rules.referencing import Referencing
from speckleqc.rules.specimen_check import SpecimenCheck
from speckleqc.settings.station import Station
from speckleqc.store import evidence
from speckleqc.store.history import History
from speckleqc.store.ledger import Ledger

STOP_WAIT_S = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inspected:
    result: Result
    images: Mapping[str, Image]  # speckle, microscope and reference, as far as there were any


class Conveyor:
    def __init__(
        self,
        station: Station,
        cameras: Mapping[str, Camera],
        book: RecipeBook,
        referencing: Referencing,
        ledger: Ledger,
        health: Health,
    ) -> None:
        self._station = station
        self._referencing = referencing
        self._ledger = ledger
        self._health = health
        self._capture = Capture(station, cameras)
        self._grader = ThreadPoolExecutor(1, "grade")
        recording = Stage("record", self._record, Queue(MAX_WAITING_FRAMES), None)
        self._examining = Stage("examine", self._examine, Queue(MAX_WAITING_FRAMES), recording)
        self._stages = [Stage("capture", self._fill, Queue(), self._examining), self._examining, recording]
        self.intake = Intake(station, book, ledger, self._stages[0].jobs, health)
        self._rejects = RejectsInARow(station.alarms.rejects_in_a_row, History(station.data_dir), health)
        self.check = SpecimenCheck(ledger.database, health)
        self.check.use_microscope(station.cameras.microscope)
        self.latest: Inspected | None = None

    @property
    def alive(self) -> bool:
        return all(stage.is_alive() for stage in self._stages)

    @property
    def busy_s(self) -> float:
        """The longest that any stage has been at one job."""
        return max(stage.busy_s for stage in self._stages)

    def start(self) -> None:
        self._answer_unfinished()
        for stage in self._stages:
            stage.start()

    def stop(self) -> None:
        """Finish the parts that were photographed, and answer the rest as INVALID."""
        self.intake.close()
        self._stages[0].jobs.put(None)
        deadline_s = time.monotonic() + STOP_WAIT_S
        for stage in self._stages:
            stage.join(max(deadline_s - time.monotonic(), 0))
        self._capture.close()
        self._grader.shutdown(wait=False)
        self.intake.drift.close()
        if any(stage.is_alive() for stage in self._stages):
            raise RuntimeError("An inspection is stuck. Its part is answered at the next start.")
        self._answer_unfinished()

    def _answer_unfinished(self) -> None:
        reason = Reason(code="interrupted", message="The station stopped before it had judged this part.")
        self._ledger.commit(*(Findings([reason]).result(trigger) for trigger in self._ledger.unfinished()))

    def _fill(self, job: Job) -> bool:
        order = job.order
        if not self.intake.open:
            if order:
                order.answer(STOPPING)
            return False
        if self._held(job):
            return job.trigger is not None
        command = job.reference_command
        if order and command and not command.replace and self._station.source != "live":
            self._examining.jobs.join()  # a refused command must not use up a replayed frame
            try:
                self._referencing.refuse_if_taken(job.inspector, job.reference_key)
            except Refused as error:
                order.answer(str(error))
                return job.trigger is not None
        self._capture.fill(job)
        for code in {fault.code for fault in job.faults.values()}:
            self._health.count(f"{code}s")
        return not (order and self._held(job)) or job.trigger is not None

    def _held(self, job: Job) -> bool:
        """Whether the cameras belong to the set-up page. The job is then refused."""
        if held := self.intake.hold():
            job.doubt = held
            if job.order:
                job.order.answer(held.message)
        return bool(held)

    def _examine(self, job: Job) -> bool:
        if job.doubt:
            job.findings.reasons.append(job.doubt)
        else:
            examine(job, self._referencing, self.check, self._grader)
        return job.trigger is not None

    def _record(self, job: Job) -> bool:
        if not job.trigger or not (trigger := job.trigger.result()):
            return False
        if (held := self.intake.hold()) and not job.findings.reasons:  # set-up began during this part
            job.findings.reasons.append(held)
        result = job.findings.result(trigger, job.inspector.blank_figures)
        first, self.latest = self.latest is None, Inspected(result, job.frames)
        self._ledger.commit(result)
        self._rejects.on_result(result)
        self.intake.drift.on_result(result)  # it may write to disk, so the verdict goes out first
        fields = {"RESULT_ID": result.id, "VERDICT": result.verdict, "PART_ID": result.part_id or ""}
        summary = f"{result.verdict} {result.reason_codes}".rstrip()
        part = f"part {result.part_id!r}" if result.part_id else "unnamed part"
        log.info("Result %d, %s: %s", result.id, part, summary, extra=fields)
        if job.frames and (
            first or result.verdict != "PASS" or result.id % self._station.storage.pass_images_every == 0
        ):
            self._keep_images(result, job.frames)
        elif job.inspector.roughness.collect and "microscope" in job.frames:
            self._keep_images(result, {"microscope": job.frames["microscope"]})
        return True

    def _keep_images(self, result: Result, frames: Mapping[str, Image]) -> None:
        try:
            evidence.keep(self._ledger.database, self._station.data_dir, result, frames)
        except StoreError as error:
            self._health.count("images_not_stored")
            self._health.alarm("images", str(error))
        else:
            self._health.clear("images")
