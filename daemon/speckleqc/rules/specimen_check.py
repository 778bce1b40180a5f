"""The check specimen. Roughness is trusted only while a surface of known Ra has lately been read right."""

import threading
from contextlib import suppress

from pydantic import Field

from speckleqc.clock import Moment
from speckleqc.digest import digest_of
from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.images import Image
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import CheckSpecimen
from speckleqc.records import Record
from speckleqc.records.event import Origin
from speckleqc.records.reasons import Reason
from speckleqc.settings.cameras import AnySettings
from speckleqc.store.database import Database

STATE = "check specimen"
DUE_SHARE = 0.9  # of the period; the rest is the time to react to the alarm
HOW = 'Put it under the microscope, and send {"command": "check"} or press \'Check specimen\' on the page.'


class Checks(Record):
    passed: dict[str, Moment] = Field(default_factory=dict)  # by model and specimen
    wrong: str | None = None  # what the last check found, if it failed
    microscope: str | None = None  # a digest of its settings


class SpecimenCheck:
    """A check that fails cancels every earlier one, as all recipes share the microscope.

    A check that is forgotten counts as not made, so a lost database lets no part pass.
    """

    def __init__(self, database: Database, health: Health) -> None:
        self._database, self._health = database, health
        self._lock = threading.Lock()
        self._checks = self._stored = database.json_state(STATE, Checks) or Checks()

    def use_microscope(self, settings: AnySettings | None) -> None:
        """Checks that passed under other settings no longer hold."""
        digest = digest_of(settings.model_dump_json(exclude={"path"}).encode()) if settings else None
        with self._lock:
            if digest != self._checks.microscope:
                self._checks = Checks(wrong=self._checks.wrong, microscope=digest)

    def judge(self, inspector: Inspector, image: Image, origin: Origin) -> str | None:
        """Take this image for the specimen. Returns what is wrong, if anything is."""
        specimen, grade = inspector.roughness.check, inspector.roughness_model.grade(image)
        assert specimen
        ra_um = grade.ra_um and round(grade.ra_um, 3)
        right = ra_um is not None and abs(ra_um - specimen.ra_um) <= specimen.tolerance_um
        if grade.refusal:
            finding = f"The check specimen's image was refused. {grade.refusal.message}"
        else:
            finding = (
                f"The check specimen read {ra_um:g} µm, and must read "
                f"{specimen.ra_um:g} ± {specimen.tolerance_um:g} µm."
            )
        with self._lock:
            passed = self._checks.passed | {_key(inspector, specimen): Moment.now()}
            found = {"passed": passed, "wrong": None} if right else {"passed": {}, "wrong": finding}
            self._checks = self._checks.model_copy(update=found)
        self._health.record(
            "check",
            f"The check {'passed' if right else 'failed'}. {finding}",
            origin,
            passed=right,
            ra_um=ra_um,
            known_ra_um=specimen.ra_um,
            recipe=inspector.name.name,
            model=inspector.model_names["roughness"],
        )
        with suppress(StoreError):  # the next call saves it
            self.tend(inspector)
        return None if right else finding

    def doubt(self, inspector: Inspector) -> Reason | None:
        """Why this recipe's roughness cannot be trusted now, if it cannot."""
        if not (specimen := inspector.roughness.check):
            return None
        checks = self._checks
        moment = checks.passed.get(_key(inspector, specimen))
        if checks.wrong:
            why = f"{checks.wrong} Put the lamp, the lens and the focus right."
        elif not moment:
            why = "No check holds for this model, this check specimen and these camera settings."
        elif moment.age_s > 3600 * specimen.every_hours:
            why = f"The check specimen was last read over {specimen.every_hours:g} hours ago."
        else:
            return None
        return Reason(code="check_specimen", message=f"{why} {HOW}")

    def tend(self, inspector: Inspector) -> None:
        """Show the chosen recipe's alarms, and store the checks. Raises StoreError."""
        with self._lock:
            specimen, doubt = inspector.roughness.check, self.doubt(inspector)
            if doubt:
                self._health.alarm("check_specimen", f"Roughness cannot pass. {doubt.message}")
            else:
                self._health.clear("check_specimen")
            moment = specimen and not doubt and self._checks.passed[_key(inspector, specimen)]
            if specimen and moment and moment.age_s > DUE_SHARE * 3600 * specimen.every_hours:
                self._health.alarm("check_due", f"The check specimen is due. {HOW}")
            else:
                self._health.clear("check_due")
            if self._checks != self._stored:
                self._database.set_state(STATE, self._checks.to_json())
                self._stored = self._checks


def _key(inspector: Inspector, specimen: CheckSpecimen) -> str:
    return f"{inspector.model_names['roughness']} {specimen.ra_um} {specimen.tolerance_um}"
