"""What happens between a pulse or a command and its frame."""

import time

import pytest
from support.broker import wait_until
from support.station import part, write_station
from support.stored import Store

from speckleqc.cameras.base import Camera, Edge
from speckleqc.pipeline.conveyor import Conveyor
from speckleqc.records.commands import SelectRecipe, SetTags, TakeReference
from speckleqc.records.reasons import Reason
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.rules.referencing import Referencing
from speckleqc.service.running import warmed_up
from speckleqc.service.setup import load_setup
from speckleqc.store.references import References
from speckleqc.synth.rough import rough_surface

FRAMES = {"speckle": part().before, "microscope": rough_surface(1, 2.5)}


class Still(Camera):
    ready = True

    def __init__(self, image):
        self.image, self.on_grab = image, lambda: None

    def grab(self):
        self.on_grab()
        return self.image

    def close(self):
        pass


@pytest.fixture
def line(tmp_path):
    recipe = "displacement: {judge: false}\nroughness: {limits: {max_ra_um: 6.3}}"
    settings = {role: {"type": "simulated"} for role in FRAMES}
    config = write_station(tmp_path, cameras=settings, other_recipes={2: "box.yaml"})
    for name in ("carton", "box"):
        (tmp_path / f"{name}.yaml").write_text(f"name: {name}\n{recipe}")
    setup, cameras = load_setup(config), {role: Still(image) for role, image in FRAMES.items()}
    (tmp_path / "data").mkdir()
    with Store(tmp_path / "data") as store:
        book = RecipeBook(warmed_up(setup), setup.recipe_files, store.database, store.health)
        referencing = Referencing(References(tmp_path / "data", 1e9), store.database, "", store.health)
        line = Conveyor(setup.station, cameras, book, referencing, store.ledger, store.health)
        line.cameras = cameras
        line.start()
        yield line
        line.stop()


def pulse(line, time_s, image=FRAMES["speckle"]):
    before = line.latest
    line.intake.pulses([Edge(time_s, image)])
    return wait_until(lambda: line.latest is not before and line.latest).result


def test_the_microscope_judges_no_part_whose_pulse_has_no_frame(line):
    assert [pulse(line, time.monotonic(), image).verdict for image in (FRAMES["speckle"], None)] == [
        "PASS",
        "INVALID",
    ]


def test_a_part_keeps_the_recipe_and_the_tags_that_held_at_its_pulse(line):
    pulse_s = time.monotonic()
    for command in (SetTags(command="tags", tags={"lot": "B"}), SelectRecipe(command="recipe", name="box")):
        assert line.intake.submit(command).result().ok
    results = pulse(line, pulse_s), pulse(line, time.monotonic())
    assert [(each.recipe.name, each.tags) for each in results] == [("carton", {}), ("box", {"lot": "B"})]


def test_a_reference_is_refused_if_setup_began_before_its_frame_came(line):
    held = Reason(code="setup", message="The station is in set-up.")
    line.cameras["speckle"].on_grab = lambda: setattr(line.intake, "hold", lambda: held)
    assert line.intake.submit(TakeReference(command="reference")).result(60).error == held.message
