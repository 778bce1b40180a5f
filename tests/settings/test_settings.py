import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.station import part, write_images

from speckleqc.errors import InputError
from speckleqc.recipe import load_recipe
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.service.setup import load_setup
from speckleqc.settings.station import load_station

STATION = """\
station: line-1
recipe: carton.yaml
cameras:
  speckle: {type: replay, path: frames}
"""
RECIPE = """\
name: carton
displacement:
  cell_px: 50
  limits:
    max_px: 2.5
"""
MICROSCOPE = "  microscope: {type: replay, path: frames}\n"


@pytest.fixture
def setup(tmp_path):
    write_images(tmp_path / "frames", [part().before, np.zeros((9, 9), np.uint8)])

    def load(station=STATION, recipe=RECIPE):
        for name, content in (("station.yaml", station), ("carton.yaml", recipe)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_setup(tmp_path / "station.yaml")

    return load


def test_two_short_files_make_a_station_that_listens_nowhere(setup, tmp_path):
    station = setup().station
    assert station.data_dir == tmp_path / "data"
    assert station.cameras.speckle.path == tmp_path / "frames"
    assert (station.trigger.type, station.web, station.source) == ("mqtt", None, "replay")


@pytest.mark.parametrize(
    "typed",
    [
        RECIPE.replace("\n", "\r\n"),
        RECIPE.encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.replace("2.5", "2,5"),
        RECIPE.replace("2.5", '"2.5"'),
        RECIPE.replace("max_px", "Max_PX").replace("displacement", "DISPLACEMENT"),
        RECIPE.replace("cell_px: 50", "reference: Standing"),
        f"# carton\n---\n\n{RECIPE}\n\n",
    ],
)
def test_a_recipe_as_people_save_it_is_the_same_recipe(setup, typed):
    assert setup(recipe=typed).recipes[1].digest == setup().recipes[1].digest


def test_the_digest_follows_limits_and_mask_pixels(setup, tmp_path):
    masked = RECIPE + "  ignore: [{image: frames/2.png}]\n"
    digests = {
        setup(recipe=text).recipes[1].digest for text in (RECIPE, RECIPE.replace("2.5", "2.6"), masked)
    }
    write_images(tmp_path / "frames", [part().before, np.eye(9, dtype=np.uint8)])
    assert len(digests | {setup(recipe=masked).recipes[1].digest}) == 4


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "max_px",
            "max_pix",
            "line 5: displacement.limits.max_pix is not a known key. Did you mean 'max_px'?",
        ),
        ("name:", "nmae:", "line 1: nmae is not a known key. Did you mean 'name'?"),
        ("    max_px", "  max_px", "line 5: displacement.max_px is not a known key. It belongs in another"),
        ("2.5", "2.5\n    max_px: 9", "line 6: displacement.limits.max_px is repeated; it is also on line 5"),
        ("2.5", "1,500", "line 5: displacement.limits.max_px could be 1.500 or 1500"),
        ("2.5", "-1", "line 5: displacement.limits.max_px is '-1', but must be greater"),
        ("50", "8", "line 3: displacement.cell_px is '8', but must be greater than or equal to 16"),
        ("max_px", "max_mm", "line 5: displacement.limits.max_mm is in millimetres, with no scale"),
        ("max_px", "moving_px", "line 4: displacement.limits needs one of moving_px and moving_mm together"),
        ("cell_px: 50", "mm_per_px: 1e200", "line 3: displacement.mm_per_px is '1e200', but must be less"),
        ("  cell", "\tcell", "line 3: not valid YAML"),
        ("carton", "", "line 1: name is missing"),
        ("\n    max_px: 2.5", " {max_px: 2,5}", "line 4: displacement.limits.5 is not a known key. Inside {"),
        ("name: carton\n", "", "line 1: name is missing"),
        ("    max_px: 2.5\n", "", "line 4: displacement.limits is missing, but the station has a speckle"),
        ("cell_px: 50", "judge: false", "line 1: Nothing is judged"),
        ("cell_px: 50", "model: nowhere", "line 3: displacement.model cannot be used"),
        (
            "cell_px: 50",
            "zones: [{name: a, limits: {max_px: 1}}]",
            "line 3: displacement.zones.1 needs exactly",
        ),
        ("2.5", "2.5\nroughness: {limits: {max_class: 2}}", "line 6: roughness.limits needs a microscope"),
    ],
)
def test_a_mistake_is_told_by_file_line_and_key(setup, old, new, expected):
    with pytest.raises(InputError) as caught:
        setup(recipe=RECIPE.replace(old, new))
    assert f"carton.yaml, {expected}" in str(caught.value)


@pytest.mark.parametrize("limit", [".nan", ".inf", "nan", "inf", "1e999", "true", "2 px", "", "null", "[2]"])
def test_a_limit_must_be_a_finite_number(setup, limit):
    with pytest.raises(InputError, match=r"line 5: displacement.limits.max_px .*finite number"):
        setup(recipe=RECIPE.replace("2.5", f"{limit}\n    max_strain: 0.01"))


@pytest.mark.parametrize(
    ("station", "expected"),
    [
        (STATION.replace("replay", "reply"), "line 4: cameras.speckle.type is 'reply'. Use one of"),
        (STATION.replace("frames", "gone"), "line 4: cameras.speckle.path cannot be replayed"),
        (STATION.replace(", path: frames", ""), "line 4: cameras.speckle.path is missing"),
        (STATION.replace("line-1", "a/#"), "line 1: station goes into MQTT topics"),
        (STATION.replace("carton", "box"), "line 2: recipe names"),
        (STATION + "trigger: {type: hardware}", "line 5: trigger.type is 'hardware', which needs"),
        (STATION + "trigger: {type: interval}", "line 5: trigger.seconds is missing"),
        (STATION + "other_recipes: {2: carton.yaml}", "name is also the name of another recipe"),
        (STATION + MICROSCOPE, "roughness.limits is missing, but the station has a microscope"),
        ("", "no settings found"),
        ("station: caf\xe9".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_station_that_cannot_run_says_why(setup, station, expected):
    with pytest.raises(InputError) as caught:
        setup(station)
    assert expected in str(caught.value)


@pytest.mark.parametrize(("image", "cause"), [("station.yaml", "not an image"), ("frames/1.png", "grey")])
def test_a_mask_must_be_a_black_and_white_image(setup, image, cause):
    with pytest.raises(InputError, match=cause):
        setup(recipe=RECIPE + f"  ignore: [{{image: {image}}}]")


@pytest.mark.parametrize("code", ["00110000", "99999999"])
def test_a_backslash_code_must_be_a_character(setup, code):
    with pytest.raises(InputError, match="backslash"):
        setup(recipe=RECIPE.replace("carton", f'"\\U{code}"'))


def test_names_keep_their_exact_text(setup):
    text = STATION.replace("line-1", "007").replace("replay, path: frames", "spinnaker, serial: 01234567")
    station = setup(text, RECIPE.replace("carton", "no")).station
    assert (station.station, station.cameras.speckle.serial) == ("007", "01234567")


def test_a_simulated_model_is_refused_with_a_live_microscope(setup):
    recipe = RECIPE + f"roughness: {{model: '{SIMULATED_BUNDLE}', limits: {{max_ra_um: 6.3}}}}"
    assert setup(STATION + MICROSCOPE, recipe)
    with pytest.raises(InputError, match="trained on simulated surfaces"):
        setup(STATION + MICROSCOPE.replace("replay", "uvc"), recipe)


@pytest.mark.parametrize("limit", ["max_ra_um: 5000", "max_class: 4"])
def test_a_limit_beyond_the_model_is_refused(setup, limit):
    with pytest.raises(InputError, match=r"line 6: roughness\.limits\.max_"):
        setup(STATION + MICROSCOPE, RECIPE + f"roughness: {{limits: {{{limit}}}}}")


def test_class_limits_that_no_part_could_break_are_refused(setup):
    setup(STATION + MICROSCOPE, RECIPE + "roughness: {limits: {min_class: 3, max_class: 3}}")
    with pytest.raises(InputError, match="no part could fail"):
        setup(STATION + MICROSCOPE, RECIPE + "roughness: {limits: {min_class: 1, max_class: 3}}")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [(LAUGHS, "aliases"), ("a: &a [*a]", "nests"), ("a: " + "[" * 5000, "nests"), ("#" * 200_000, "kB")],
    ids=["aliases", "loop", "nesting", "size"],
)
def test_a_file_past_the_limits_is_refused(setup, text, cause):
    with pytest.raises(InputError, match=cause):
        setup(text)


@given(st.data())
def test_any_edit_gives_settings_or_a_message(tmp_path_factory, data):
    text, load = data.draw(st.sampled_from([(STATION, load_station), (RECIPE, load_recipe)]))
    start = data.draw(st.integers(0, len(text)))
    edit = data.draw(st.text(" \n\t:-[]{}&*!|>'\"#%?,~0a\\é", max_size=8))
    path = tmp_path_factory.getbasetemp() / "edited.yaml"
    path.write_text(text[:start] + edit + text[start + data.draw(st.integers(0, 8)) :])
    try:
        assert load(path)
    except InputError as error:
        assert str(path) in str(error)
