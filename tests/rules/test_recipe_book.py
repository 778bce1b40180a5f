"""The choice of recipe when the disk is full, and when a reference waits for its pulse."""

import time
from queue import Queue

import pytest
from support.parts import inspector
from support.station import part, write_station
from support.stored import unwritable

from speckleqc.cameras.base import Edge
from speckleqc.errors import StoreError
from speckleqc.pipeline.intake import RECIPE_CHANGED, Intake
from speckleqc.records.commands import TakeReference
from speckleqc.records.event import STATION
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.settings.station import load_station


def recipes(second="box", file="box.yaml"):
    return {1: inspector("carton"), 2: inspector(second)}, {1: "carton.yaml", 2: file}


@pytest.fixture
def book(store):
    book = RecipeBook(*recipes(), store.database, store.health)
    book.select("box", STATION)
    return book


def test_a_choice_that_a_full_disk_kept_out_is_saved_later(store, book):
    def after_a_restart_with_the_file_moved():
        return RecipeBook(*recipes("crate", "moved.yaml"), store.database, store.health)

    with unwritable(store):
        book.load(*recipes("crate"))
        book.put_on_record(STATION)
        with pytest.raises(StoreError):
            book.keep_saved()
    assert not after_a_restart_with_the_file_moved().is_chosen("crate")
    book.keep_saved()
    assert after_a_restart_with_the_file_moved().is_chosen("crate")


@pytest.mark.parametrize("name", ["box", "crate"])
def test_a_reload_that_changes_the_recipe_cancels_an_armed_reference(tmp_path, store, book, name):
    cameras = {"speckle": {"type": "spinnaker"}}
    station = load_station(write_station(tmp_path, cameras=cameras, trigger={"type": "hardware"}))
    jobs = Queue()
    intake = Intake(station, book, store.ledger, jobs, store.health)
    reply = intake.submit(TakeReference(command="reference", replace=True))
    book.load(*recipes(name))
    intake.pulses([Edge(time_s=time.monotonic(), image=part().before)])
    job = jobs.get_nowait()
    if name == "box":
        assert job.order.reply is reply
    else:
        assert (job.order, reply.result(0).ok, reply.result(0).error) == (None, False, RECIPE_CHANGED)
