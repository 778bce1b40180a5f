import json

import PIL.Image
import pytest
from support.station import write_station
from support.stored_station import PARTS


def found(cli, station, *search):
    return [json.loads(line)["id"] for line in cli("history", station, "--json", *search).splitlines()]


def test_parts_are_found_by_id_time_and_verdict(cli, station):
    assert found(cli, station, "--since", "1h") == [7, 6, 5, 4, 3, 2, 1]
    assert found(cli, station, "--until", "1h") == []
    assert found(cli, station, "--verdict", "fail,Invalid", "--id", "..6", "--limit", 2) == [6, 4]
    assert found(cli, station, "--recipe-name", "other") == []
    for number, part_id in enumerate(PARTS, 1):
        assert found(cli, station, f"--part={part_id}") == [number]


def test_the_list_gives_the_yield_and_the_next_page_and_keeps_ids_as_text(cli, station):
    text = cli("history", station, "--limit", 3)
    assert "7 results: 3 PASS, 2 FAIL, 2 INVALID; yield 42.8%" in text
    assert text.endswith("--id ..4\n")
    assert r"\x1b[2Jµ" in text and "\x1b" not in text


def test_one_part_is_shown_with_its_reasons_and_images(cli, station):
    text = cli("history", station, "--part", "=1+2")
    assert "over the limit of 0.1 mm" in text and "3-speckle.tif" in text
    assert "not kept" in cli("history", station, "--id", 2)


def test_pictures_are_drawn_with_or_without_a_kept_reference(cli, station, tmp_path):
    cli("history", station, "--id", 4, "--plot", tmp_path / "part.png", "--kind", "failed")
    cli("history", station, "--series", tmp_path / "series.png")
    for name in ("part.png", "series.png"):
        with PIL.Image.open(tmp_path / name) as picture:
            assert len(picture.getcolors(10**6)) > 50
    assert "no displacement" in cli("history", station, "--id", 6, "--plot", tmp_path / "no.png", status=2)
    kept = station.parent / "data/images/0/3-speckle.tif"
    assert "kept images" in cli("history", station, "--plot", kept, status=2)


@pytest.mark.parametrize("command", [["history"], ["replay"], ["export", "--csv", "-"]])
@pytest.mark.parametrize(
    ("search", "cause"),
    [
        (["--id", "A-17"], "--part"),
        (["--id", "9..3"], "lower id first"),
        (["--verdict", "bad"], "PASS, FAIL or INVALID"),
        (["--since", "1h", "--until", "2h"], "Swap"),
        (["--part", "\udcff"], "UTF-8"),
        ([], "no history"),
    ],
)
def test_unusable_searches_exit_2(cli, tmp_path, command, search, cause):
    assert cause in cli(*command, write_station(tmp_path), *search, status=2)
