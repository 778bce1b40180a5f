import json
import subprocess
import sys

import pytest
from support.roughness import copy_bundle

from speckleqc.errors import InputError
from speckleqc.inference.bundle import MANIFEST_FILE, MODEL_FILE, SHIPPED
from speckleqc.roughness.grade import read_roughness_bundle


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
    [({"error_scale": 0.001}, "edited"), ({"format": 2}, "Upgrade speckleqc"), ({"format": "1"}, "damaged")],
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
