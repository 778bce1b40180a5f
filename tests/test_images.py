import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.live_cameras import write_video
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


def tiff(*pages, nested=None):
    """An uncompressed TIFF. Each page is its pixels, their bits, and its NewSubfileType."""
    data = b"II*\0" if nested is None else tiff(nested)
    nested_offset = int.from_bytes(data[4:8], "little")
    for pixels, bits, kind in pages:
        strip = np.packbits(pixels[..., None] >> np.arange(bits)[::-1] & 1).tobytes()
        height, width = pixels.shape
        tags = {254: kind, 256: width, 257: height, 258: bits, 259: 1, 262: 1, 273: len(data) + 4}
        tags |= {278: height, 279: len(strip)} | ({330: nested_offset} if nested else {})
        if nested:  # the file starts with this page, and not with the nested one
            data = data[:4] + struct.pack("<I", len(data) + 4 + len(strip)) + data[8:]
        data += struct.pack("<I", len(data) + 4 + len(strip)) + strip + struct.pack("<H", len(tags))
        data += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return data + bytes(4)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_bits_are_read_as_the_top_of_sixteen(tmp_path, bits):
    (tmp_path / "a.tif").write_bytes(tiff((GREY.astype(np.uint16) << (bits - 8), bits, 0)))
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY.astype(np.uint16) << 8)


THUMBNAIL = GREY[::4, ::4]


@pytest.mark.parametrize(
    "pages",
    [
        [(THUMBNAIL, 8, 1), (GREY, 8, 0)],
        [(THUMBNAIL, 8, 0), (THUMBNAIL, 8, 0), (GREY, 8, 0)],
        [(GREY, 8, 1)],
        [(GREY, 8, 0), (GREY // 128, 1, 4)],
    ],
)
def test_the_main_image_is_read_wherever_its_previews_are(tmp_path, pages):
    (tmp_path / "a.tif").write_bytes(tiff(*pages))
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (tiff((THUMBNAIL, 8, 0), nested=(GREY, 8, 0)), "Only a preview"),
        (tiff(*[(GREY, 8, 0), (THUMBNAIL, 8, 1)] * 2), "several frames"),
        (tiff((THUMBNAIL, 8, 0), (GREY, 8, 0))[:-1000], "truncated"),
    ],
    ids=["image nested under its preview", "stack with previews", "cut after the preview"],
)
def test_a_preview_never_stands_in_for_the_image(tmp_path, data, words):
    (tmp_path / "a.tif").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_image(tmp_path / "a.tif")


@given(st.integers(0, 250), st.binary(min_size=1, max_size=4))
def test_a_tiff_with_any_damage_gives_an_image_or_a_message(tmp_path_factory, start, noise):
    data, path = tiff((GREY[:2, :2], 8, 1), (GREY[:4, :4], 8, 0)), tmp_path_factory.getbasetemp() / "a.tif"
    path.write_bytes(data[:start] + noise + data[start + len(noise) :])
    try:
        assert read_image(path).ndim == 2
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("restart_interval", [0, 20])
def test_a_jpeg_with_a_hole_is_refused_but_a_padded_one_is_not(tmp_path, restart_interval):
    data = cv2.imencode(".jpg", GREY, [cv2.IMWRITE_JPEG_RST_INTERVAL, restart_interval])[1].tobytes()
    path, half = tmp_path / "a.jpg", len(data) // 2
    for end in (data[half + 1012 :], data[-2:]):
        path.write_bytes(data[:half] + end)
        with pytest.raises(InputError, match="damaged"):
            read_image(path)
    for padding in (b"abc", bytes(300)):
        path.write_bytes(data[:-2] + padding + data[-2:])
        assert read_image(path).shape == GREY.shape


@pytest.mark.parametrize("name", ["clip.mp4", "CLIP.AVI"])
def test_a_video_is_called_a_video(tmp_path, name):
    with pytest.raises(InputError, match="is a video"):
        read_image(write_video(tmp_path / "a.mkv", [np.dstack([GREY] * 3)]).rename(tmp_path / name))


def test_another_format_is_not_called_damaged(tmp_path):
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.7")
    with pytest.raises(InputError, match="not an image in a format that can be read"):
        read_image(tmp_path / "scan.pdf")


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
