"""A thread that takes jobs from one queue, in order, and hands them to the next."""

import logging
import threading
import time
from collections.abc import Callable
from queue import Queue

from speckleqc.pipeline.job import Job
from speckleqc.records.reasons import Reason

log = logging.getLogger(__name__)


class Stage(threading.Thread):
    """`work` returns whether the job goes on. None in the queue ends this stage and those after it."""

    def __init__(
        self, name: str, work: Callable[[Job], bool], jobs: Queue[Job | None], then: "Stage | None"
    ) -> None:
        super().__init__(name=name, daemon=True)
        self.jobs = jobs
        self._work = work
        self._then = then
        self._busy_since_s: float | None = None

    @property
    def busy_s(self) -> float:
        """How long it has been at its present job."""
        since_s = self._busy_since_s
        return 0 if since_s is None else time.monotonic() - since_s

    def run(self) -> None:
        while job := self.jobs.get():
            self._busy_since_s = time.monotonic()
            goes_on = self._attempt(job)
            self._busy_since_s = None
            if goes_on and self._then:
                self._then.jobs.put(job)
            self.jobs.task_done()
        if self._then:
            self._then.jobs.put(None)

    def _attempt(self, job: Job) -> bool:
        try:
            return self._work(job)
        except Exception as error:
            if not self._then:  # nothing can record this part now: end, so that a restart answers it
                raise
            log.exception("The %s stage failed", self.name)
            message = f"The {self.name} stage failed with {error!r}. See the log, and report it."
            job.findings.reasons.append(Reason(code="internal_error", message=message))
            if job.order:
                job.order.answer(message)
                job.order = None
            return job.trigger is not None
