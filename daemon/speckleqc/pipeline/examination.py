"""The second stage: frames become findings, a reference, or a check."""

from concurrent.futures import Executor

from speckleqc.errors import SpeckleError
from speckleqc.inspection.inspector import Findings
from speckleqc.pipeline.job import Job, Order
from speckleqc.records.reasons import Reason
from speckleqc.rules.referencing import Referencing, Unusable
from speckleqc.rules.specimen_check import SpecimenCheck

COLLECTING = Reason(
    code="collecting", message="The station collects images for a roughness model, and judges nothing yet."
)


def examine(job: Job, referencing: Referencing, check: SpecimenCheck, grader: Executor) -> None:
    inspector = job.inspector
    if job.order and not job.reference_command:
        _check_specimen(job, job.order, check)
        return
    if job.order or ("speckle" in job.frames and referencing.takes_first_frame(inspector)):
        _take_reference(job, referencing)
        return
    _measure(job, referencing, grader)
    if "microscope" in job.frames and inspector.roughness.judge and (doubt := check.doubt(inspector)):
        trusted = [each for each in job.findings.reasons if each.code != "roughness_limit"]
        job.findings.reasons = [*trusted, doubt]
    judged = {"speckle": inspector.displacement.judge, "microscope": inspector.roughness.judge}
    job.findings.reasons += [fault for role, fault in sorted(job.faults.items()) if judged[role]]
    if inspector.roughness.collect and not (judged["speckle"] and "speckle" in job.frames | job.faults):
        job.findings.reasons.append(job.faults.get("microscope", COLLECTING))


def _measure(job: Job, referencing: Referencing, grader: Executor) -> None:
    """Both frames at once, as grading uses only one core, and so does much of tracking and judging."""
    if "microscope" not in job.frames:
        _track(job, referencing)
        return
    graded = Findings()
    grading = grader.submit(job.inspector.add_roughness, graded, job.frames["microscope"])
    try:
        _track(job, referencing)
    finally:
        grading.result()  # also after a fault, as the model serves one part at a time
    job.findings.reasons += graded.reasons
    job.findings.figures += graded.figures
    job.findings.models |= graded.models
    job.findings.roughness = graded.roughness


def _check_specimen(job: Job, order: Order, check: SpecimenCheck) -> None:
    if fault := job.faults.get("microscope"):
        order.answer(fault.message)
    else:
        order.answer(check.judge(job.inspector, job.frames["microscope"], order.origin))


def _track(job: Job, referencing: Referencing) -> None:
    if (image := job.frames.get("speckle")) is None:
        return
    if job.inspector.displacement.per_part and job.part_id is None:
        message = "References are per part, but this trigger has no part id. Add a part_id."
        job.faults["speckle"] = Reason(code="no_reference", message=message)
        return
    try:
        prepared = referencing.prepared(job.inspector, job.reference_key, image)
    except Unusable as error:
        job.faults["speckle"] = error.reason
    else:
        job.findings.reference = prepared.reference.name
        job.frames["reference"] = prepared.reference.image
        prepared.add_displacement(job.findings, image)


def _take_reference(job: Job, referencing: Referencing) -> None:
    if fault := job.faults.get("speckle"):
        reason = fault
    else:
        try:
            if (command := job.reference_command) and not command.replace:
                referencing.refuse_if_taken(job.inspector, job.reference_key)
            new_area = bool(command and command.new_area)
            job.findings.reference = referencing.take(
                job.inspector, job.reference_key, job.frames["speckle"], job.origin, new_area=new_area
            ).name
            reason = Reason(
                code="reference_taken", message="This frame became the reference, so it was not judged."
            )
        except SpeckleError as error:
            reason = Reason(code="reference_refused", message=str(error))
    job.findings.reasons.append(reason)
    if job.order:
        job.order.answer(None if reason.code == "reference_taken" else reason.message)
