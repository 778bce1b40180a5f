import json
import subprocess
import sys
from contextlib import nullcontext

import pytest
from support.roughness import copy_bundle

from speckleqc.errors import InputError
from speckleqc.inference.bundle import FORMAT, MANIFEST_FILE, MODEL_FILE, SHIPPED
from speckleqc.recipe import load_recipe
from speckleqc.roughness.grade import SupportedLimits, read_roughness_bundle
from speckleqc.service.setup import check_roughness
from speckleqc.settings.yaml_file import YamlFile


@pytest.fixture
def bundle(tmp_path):
    return copy_bundle(tmp_path / "bundle")


def edit_manifest(bundle, **changes):
    path = bundle / MANIFEST_FILE
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, indent=4), newline="\r\n")


def test_name_changes_with_the_calibration_but_not_with_layout(bundle, tmp_path):
    name = read_roughness_bundle(bundle).name
    edit_manifest(bundle)
    assert read_roughness_bundle(bundle).name == name
    other = read_roughness_bundle(copy_bundle(tmp_path / "other", error_scale=0.5)).name
    assert other != name
    assert other.startswith("simulated@")


@pytest.mark.parametrize("name", [MODEL_FILE, MANIFEST_FILE])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-20], lambda data: b"[" * 100_000, lambda data: b"\xff" + data[1:]],
)
def test_damaged_file_is_named(bundle, name, damage):
    (bundle / name).write_bytes(damage((bundle / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read_roughness_bundle(bundle)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"error_scale": 0.001}, "edited"),
        ({"format": FORMAT + 1}, "Upgrade speckleqc"),
        ({"format": "1"}, "damaged"),
    ],
)
def test_edited_or_newer_manifest_is_refused(bundle, changes, message):
    edit_manifest(bundle, **changes)
    with pytest.raises(InputError, match=message):
        read_roughness_bundle(bundle)


def test_wrong_kind_or_path_is_refused(bundle):
    with pytest.raises(InputError, match="'overlap', not 'roughness'"):
        read_roughness_bundle(SHIPPED / "overlap")
    with pytest.raises(InputError, match="is a folder that holds"):
        read_roughness_bundle(bundle / MODEL_FILE)


def test_limit_must_be_one_the_output_can_represent(bundle, tmp_path):
    manifest = read_roughness_bundle(bundle).manifest
    manifest.check_limit("max_ra_um", 6.3)
    for limit in (0.01, *manifest.ra_range_um, 95):
        with pytest.raises(InputError, match="can only answer"):
            manifest.check_limit("max_ra_um", limit)
    with pytest.raises(InputError, match="classes alone"):
        manifest.model_copy(update={"ra_range_um": None}).check_limit("max_ra_um", 6.3)


@pytest.mark.parametrize(
    ("limit", "supported"),
    [
        *[(each, True) for each in ("max_ra_um: 1.6", "max_ra_um: 6.3", "min_ra_um: 3", "max_class: 1")],
        *[(each, False) for each in ("max_ra_um: 12.5", "min_ra_um: 0.4")],
    ],
)
def test_the_shipped_model_takes_only_limits_that_enough_papers_lie_beyond(tmp_path, limit, supported):
    path = tmp_path / "recipe.yaml"
    path.write_text(f"name: r\nroughness: {{limits: {{{limit}}}}}")
    with (
        nullcontext() if supported else pytest.raises(InputError, match=r"fewer than 10 spec.*Supported: \d")
    ):
        check_roughness(load_recipe(path).roughness, YamlFile(path))


def test_a_class_limit_needs_the_support_of_its_edge(bundle):
    supported = SupportedLimits(specimens_beyond=10, max_ra_um=[(0.5, 3)], min_ra_um=[(3, 9)])
    manifest = read_roughness_bundle(bundle).manifest.model_copy(update={"supported_limits": supported})
    for key, sound, unsupported in (("max_class", (1, 3), 2), ("min_class", (1, 3), 2)):
        for number in sound:
            manifest.check_class_limit(key, number)
        with pytest.raises(InputError, match="does not support"):
            manifest.check_class_limit(key, unsupported)


def test_reading_a_bundle_imports_nothing_heavy():
    code = (
        "import sys; from speckleqc.roughness.grade import read_roughness_bundle; read_roughness_bundle();"
        "assert not {'cv2', 'numba', 'numpy', 'ai_edge_litert'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["roughness", "roughness-simulated"])
def test_shipped_bundles_are_small_and_say_what_they_learned_from(name):
    assert sum(path.stat().st_size for path in (SHIPPED / name).iterdir()) < 5_000_000
    assert read_roughness_bundle(SHIPPED / name).manifest.simulated == name.endswith("simulated")
