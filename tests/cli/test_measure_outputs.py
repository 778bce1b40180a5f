import csv
import json
import os

import cv2
import meshio
import numpy as np
import pytest
from support.station import speckleqc, write_images

from speckleqc.cli import main
from speckleqc.pictures import ALL_KINDS
from speckleqc.synth.motions import affine
from speckleqc.synth.scenes import make_scene


@pytest.fixture(scope="module")
def frames():
    """Stretched along x by 0%, 0.5% and 1%. The last has a dark hole in the cell at row 2, column 3."""
    scenes = [make_scene(1, (250, 300), affine((150, 125), strain_x=each)) for each in (0.005, 0.01)]
    scenes[1].image[100:150, 150:200] = 0
    return [scenes[0].reference, *(scene.image for scene in scenes)]


@pytest.fixture(autouse=True)
def series(tmp_path, monkeypatch, frames):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "series").mkdir()
    for name, frame in zip(("8", "9", "10"), frames, strict=True):
        cv2.imwrite(f"series/{name}.png", frame)
    (tmp_path / "r.yaml").write_text("name: r\ndisplacement: {mm_per_px: 0.1, remove_rigid_motion: true}")


def write_video(path, frames):
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"FFV1"), 10, frames[0].shape[::-1], False)
    for frame in frames:
        video.write(frame)
    video.release()


def test_a_folder_and_a_video_are_the_same_series(tmp_path, capsys, frames):
    write_video("film.avi", frames)
    (tmp_path / "film.avi").rename(odd := tmp_path / os.fsdecode(b"50%d \xff.avi"))

    def results(path):
        assert main(["measure", str(path), "--json"]) == 1
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    folder, video = results("series"), results(odd)
    assert [each["part_id"] for each in folder + video] == ["9.png", "10.png", "50%d ?.avi#1", "50%d ?.avi#2"]
    assert [each["displacement"] for each in folder] == [each["displacement"] for each in video]


def test_a_video_that_was_cut_short_says_so(tmp_path, frames):
    write_video("film.avi", frames[:2] * 5)
    os.truncate("film.avi", (tmp_path / "film.avi").stat().st_size // 2)
    error = speckleqc("measure", "film.avi").stderr
    assert "of about 10 frames" in error and error.count("\n") == 1


@pytest.mark.parametrize(("options", "separator"), [((), ","), (("--decimal-comma",), ";")])
def test_the_table_has_a_row_for_each_point_of_each_image(tmp_path, cli, options, separator):
    cli("measure", "series", "--recipe", "r.yaml", "--csv", "p.csv", *options, status=1)
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text("utf-8-sig").splitlines(), delimiter=separator))
    assert [(row["frame"], row["image"]) for row in rows] == [("1", "9.png")] * 30 + [("2", "10.png")] * 30
    hole, corner = rows[45], {key: float(rows[30][key].replace(",", ".")) for key in list(rows[30])[2:]}
    assert (hole["dx_px"], hole["strain_xx"], hole["valid"], hole["status"]) == ("", "", "0", "3")
    assert (corner["x_px"], corner["y_mm"]) == (24.5, 2.45)
    assert (corner["dx_mm"], corner["dy_mm"]) == pytest.approx((-0.1255, 0), abs=0.003)
    assert (corner["strain_xx"], corner["strain_yy"]) == pytest.approx((0.01, 0), abs=0.001)


@pytest.mark.parametrize("suffix", ["vtu", "vtk"])
def test_each_image_gets_a_mesh_with_its_hole_open(cli, suffix):
    cli("measure", "series", "--recipe", "r.yaml", "--vtk", f"f.{suffix}", status=1)
    whole, holed = (meshio.read(f"f-{number}.{suffix}") for number in (1, 2))
    assert [len(mesh.cells_dict["quad"]) for mesh in (whole, holed)] == [20, 16]
    true_mm = (whole.points - 15) * [0.005, 0, 0]
    assert whole.point_data["displacement"] == pytest.approx(true_mm, abs=0.003)
    assert np.isnan(holed.point_data["strain_xx"][15])


def test_each_kind_of_picture_gets_a_file(tmp_path, cli):
    cli("measure", "series/8.png", "series/9.png", "--plot", "a.svg", "--kind", "all")
    assert {path.name for path in tmp_path.glob("a*")} == {f"a-{kind}.svg" for kind in ALL_KINDS}
    assert "From -0.6" in (tmp_path / "a-dx.svg").read_text()
    assert "From 0.004" in (tmp_path / "a-strain-xx.svg").read_text()
    cli("measure", "series", "--plot", "b.png", "--kind", "Strain_XY", status=1)
    assert {path.name for path in tmp_path.glob("b*")} == {"b-1.png", "b.png"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("1.png", "only the reference"),
        ("gone.mp4", "No such file"),
        ("text.mp4", "not a video"),
        ("series --kind dx", "Add --plot"),
        ("series --plot a.png --kind dz", "no picture 'dz'"),
        ("series --plot series/9.png", "would overwrite"),
        ("series --csv r.yaml", "holds something else"),
        ("series --csv -", "Name a file"),
        ("series --vtk a.stl", ".vtu or .vtk"),
        ("series --vtk gone/a.vtu", "no folder gone"),
    ],
)
def test_unusable_input_is_explained_and_writes_nothing(tmp_path, cli, frames, arguments, cause):
    write_images(tmp_path, frames[:1])
    (tmp_path / "text.mp4").write_text("no film")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert cause in cli("measure", *arguments.split(), status=2)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_step_that_leaves_gaps_between_cells_is_refused(cli, tmp_path):
    (tmp_path / "dense.yaml").write_text("name: dense\ndisplacement: {step_px: 30, limits: {max_px: 1}}\n")
    for options in (("--step", 200), ("--cell", 20, "--recipe", tmp_path / "dense.yaml")):
        assert "leaves gaps" in cli("measure", "before.png", "after.png", *options, status=2)
