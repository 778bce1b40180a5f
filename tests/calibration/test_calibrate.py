import re

import cv2
import numpy as np
import pytest
import yaml

from speckleqc.calibration.chessboard import find_board
from speckleqc.synth.line import make_part
from speckleqc.synth.printed_board import lit_chessboard


def scale(text):
    return yaml.safe_load(text)["displacement"]["mm_per_px"]


@pytest.mark.parametrize("distance", ["12.5", "12,5", "12.5 mm"])
def test_two_points_give_yaml_to_paste(cli, distance):
    assert scale(cli("calibrate", "--points", "100,50", "400,450", "--distance-mm", distance)) == 0.025


@pytest.mark.parametrize("seed", range(8))
def test_a_board_under_speckle_is_read_at_any_size_and_angle(seed):
    rng = np.random.default_rng(seed)
    square_px = 800 / rng.uniform(7, 30)
    board = find_board(lit_chessboard(seed, 800, square_px, degrees=rng.uniform(0, 90)))
    assert board.square_px == pytest.approx(square_px, rel=0.004)
    assert board.unevenness < 0.02


def test_a_small_board_in_a_16_bit_image_is_read(cli, tmp_path):
    image = np.full((1200, 1600), 50_000, np.uint16)
    image[300:780, 500:1100] -= np.kron(np.indices((8, 10)).sum(0) % 2, np.full((60, 60), 45_000)).astype(
        "u2"
    )
    cv2.imwrite(str(path := tmp_path / "board.tif"), image)
    assert scale(cli("calibrate", path, "--square-mm", 3)) == pytest.approx(0.05, rel=0.001)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (lambda: make_part(1, 400).before, "No chessboard"),
        (lambda: np.zeros((400, 400), np.uint8), "No chessboard"),
        (lambda: np.zeros((2, 900), np.uint8), "No chessboard"),
        (lambda: np.tile(np.arange(400) // 20 % 2 * 200, (400, 1)).astype(np.uint8), "No chessboard"),
        (lambda: cv2.resize(lit_chessboard(1, 600, 50), None, fx=1, fy=0.85), "varies by"),
    ],
)
def test_no_scale_comes_from_anything_but_a_board_seen_square_on(cli, tmp_path, image, cause):
    cv2.imwrite(str(path := tmp_path / "image.png"), image())
    assert cause in cli("calibrate", path, "--square-mm", 2, status=2)


def grid_target(shape, size, degrees=0, blur_px=1):
    """Marks on a square grid of 60 px; `size` is a share of that."""
    y, x = np.mgrid[:600, :600]
    place = (x + 1j * y) * np.exp(1j * np.radians(degrees)) / 60
    offset = place - np.round(place)
    across, down = np.abs(offset.real), np.abs(offset.imag)
    distance = {
        "dots": np.abs(offset),
        "squares": np.maximum(across, down),
        "lines": np.minimum(across, down),
    }
    return cv2.GaussianBlur(np.where(distance[shape] < size / 2, 30, 220).astype(np.uint8), (0, 0), blur_px)


@pytest.mark.parametrize("shape", ["dots", "squares", "lines"])
@pytest.mark.parametrize(("degrees", "blur_px"), [(0, 1), (45, 4), (20, 9)])
def test_a_grid_of_other_marks_is_never_taken_for_a_chessboard(shape, degrees, blur_px):
    sizes = np.arange(0.1, 1, 0.1)
    assert not [size for size in sizes if find_board(grid_target(shape, size, degrees, blur_px))]


@pytest.mark.parametrize(("blur_px", "ink_spread_px"), [(6, 0), (1, 2)])
def test_a_board_that_is_a_little_blurred_or_heavily_inked_is_read(blur_px, ink_spread_px):
    image = np.kron(np.indices((12, 12)).sum(0) % 2, np.full((50, 50), 200)).astype(np.uint8) + 20
    image = cv2.erode(image, np.ones((2 * ink_spread_px + 1,) * 2, np.uint8))
    assert find_board(cv2.GaussianBlur(image, (0, 0), blur_px)).square_px == pytest.approx(50, rel=0.002)


def test_the_target_s_page_has_its_true_size(cli, tmp_path):
    cli("calibrate", "--print", tmp_path / "target.pdf", "--square-mm", 5)
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "target.pdf").read_bytes())
    assert [float(points) * 25.4 / 72 for points in box.groups()] == pytest.approx([210, 279])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--points 1,1 2,2 --distance-mm 5", "far apart"),
        ("--points 1,1 200,2", "--distance-mm"),
        ("--points 1,5,1 200,2 --distance-mm 5", "not a point"),
        *((f"--points 1,1 200,2 --distance-mm {bad}", "not a clear length") for bad in ("0", "inf", "1,250")),
        ("absent.png --square-mm 2", "Cannot read"),
        ("absent.png", "--square-mm"),
        ("--print target.png --square-mm 2", ".pdf"),
        ("--print target.pdf --square-mm 0.01", "0.5 to 25"),
    ],
)
def test_unusable_input_exits_2(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in cli("calibrate", *arguments.split(), status=2)
    assert not list(tmp_path.iterdir())
