import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
from support.station import part

from speckleqc.errors import InputError
from speckleqc.images import image_files, read_image

GREY = part().before


def saved(path, pixels):
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())
    return path


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.bmp", "pièce 한 1.tiff"])
@pytest.mark.parametrize("conversion", [None, cv2.COLOR_GRAY2BGR, cv2.COLOR_GRAY2BGRA])
def test_grey_and_colour_files_read_alike(tmp_path, name, conversion):
    pixels = GREY if conversion is None else cv2.cvtColor(GREY, conversion)
    assert np.array_equal(read_image(saved(tmp_path / name, pixels)), GREY)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_kept(tmp_path, name, channels):
    deep = GREY.astype(np.uint16) * 16 + 3
    assert np.array_equal(read_image(saved(tmp_path / name, np.dstack([deep] * channels))), deep)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.bmp"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.97])
def test_a_cut_file_gives_one_message(tmp_path, capfd, name, share):
    path = saved(tmp_path / name, GREY)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=r"empty|truncated"):
        read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("side_px", [10_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side_px):
    path = saved(tmp_path / "a.png", GREY)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side_px, side_px) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="megapixels"):
        read_image(path)


def test_a_stack_of_frames_is_refused_but_a_preview_is_not(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [GREY, GREY[::4, ::4]])
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)
    cv2.imwritemulti(str(tmp_path / "a.tif"), [GREY, GREY])
    with pytest.raises(InputError, match="several frames"):
        read_image(tmp_path / "a.tif")


def test_an_animated_png_is_refused(tmp_path):
    first, second = PIL.Image.fromarray(GREY), PIL.Image.fromarray(255 - GREY)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with pytest.raises(InputError, match="several frames"):
        read_image(tmp_path / "a.png")


def test_a_folder_is_listed_in_natural_order_without_stray_files(tmp_path):
    for name in ["f10.png", "F2.PNG", "f1.tif", "._f1.tif", "Thumbs.db", "truth.csv"]:
        (tmp_path / name).touch()
    (tmp_path / "old.png").mkdir()
    assert [path.name for path in image_files(tmp_path)] == ["f1.tif", "F2.PNG", "f10.png"]
