"""A part's two frames are measured at the same time."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from speckleqc.inspection.inspector import Inspector
from speckleqc.pipeline.examination import examine
from speckleqc.pipeline.job import Job
from speckleqc.recipe import Recipe
from speckleqc.records.reasons import Reason


@pytest.fixture
def examined():
    def run(add_displacement, add_roughness):
        inspector = Inspector(Recipe.model_validate({"name": "r", "displacement": {}, "roughness": {}}))
        inspector.add_roughness = add_roughness
        job = Job(inspector, None, 0, frames={"speckle": "frame", "microscope": "frame"})
        referencing = Mock(takes_first_frame=lambda _: False)
        referencing.prepared().add_displacement = add_displacement
        examine(job, referencing, Mock(doubt=lambda _: None), grader)
        return job.findings

    with ThreadPoolExecutor(1) as grader:
        yield run


def fail(findings, image):
    raise ZeroDivisionError


def test_the_reasons_keep_their_order_when_grading_ends_during_tracking(examined):
    graded = threading.Event()

    def track(findings, image):
        assert graded.wait(10)
        findings.reasons.append(Reason(code="displacement_limit", message=""))

    def grade(findings, image):
        findings.reasons.append(Reason(code="roughness_limit", message=""))
        graded.set()

    assert [each.code for each in examined(track, grade).reasons] == ["displacement_limit", "roughness_limit"]


def test_a_fault_in_grading_is_not_lost(examined):
    with pytest.raises(ZeroDivisionError):
        examined(Mock(), fail)


def test_a_fault_in_tracking_leaves_the_model_free_for_the_next_part(examined):
    ended = []
    with pytest.raises(ZeroDivisionError):
        examined(fail, lambda findings, image: ended.append(time.sleep(0.05)))
    assert ended
