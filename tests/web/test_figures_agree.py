"""A quality engineer's jobs, in Chromium, on the tutorial's wet cardboard under its seam.yaml."""

import csv
import re
from urllib.parse import urlencode

import pytest
from support.broker import wait_until
from support.page import served_line
from support.sparkplug import Host, values
from support.station import speckleqc, write_images

from speckleqc.records.figure import value_text
from speckleqc.synth.sample_files import sample_images

expect = pytest.importorskip("playwright.sync_api").expect

SEAM = {"name": "seam", "box_mm": [0, 0, 22, 3], "limits": {"max_mm": 0.06}}
RECIPE = {"mm_per_px": 0.03668, "first_frame_is_reference": True, "limits": {"max_mm": 0.15}, "zones": [SEAM]}
LOT = '<img src=x onerror=alert(1)> "로트" =1+2'
REJECT = 15
SIZES = [{"width": 1920, "height": 1080}, {"width": 1366, "height": 768}, {"width": 390, "height": 844}]


def long_id(number):
    return f"{'CARDBOARD-' * 8}{number:04}"


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seam")
    write_images(folder / "wet", [image for name, image in sample_images() if name.startswith("wet")])
    cameras = {"speckle": {"type": "replay", "path": "wet"}}
    recipe = {"name": "cardboard", "displacement": RECIPE}
    with served_line(folder, cameras=cameras, recipe=recipe, sparkplug={"group": "plant"}) as line:
        host = Host(line.scada)
        wait_until(lambda: host.write({"Node Control/Rebirth": True}) or host.seen("NBIRTH"))
        line.scada.command("tags", tags={"lot": LOT})
        for number in range(1, 21):
            line.scada.inspect(part_id=long_id(number))
        yield line


@pytest.fixture
def seam(line):
    return next(each for each in line.scada.result(REJECT)["figures"] if each["name"] == "seam.max")


def test_the_reason_the_csv_file_and_the_scada_tag_agree(line, seam):
    value, (reason,) = seam["value"], line.scada.result(REJECT)["reasons"]
    assert (seam["limit"], seam["unit"]) == (0.06, "mm")
    assert (reason["value"], reason["limit"], reason["unit"]) == (value, 0.06, "mm")
    assert value_text(value, "mm") in reason["message"]
    export = speckleqc("export", line.daemon.config, "--id", REJECT, "--csv", "-")
    (row,) = csv.DictReader(export.stdout.splitlines())
    assert (float(row["seam.max (mm)"]), float(row["seam.max limit (mm)"])) == (value, 0.06)
    host, held = Host(line.scada), {}
    wanted = host.data("Result/Id", REJECT)
    for _, payload in host.messages():
        held |= values(payload)
        if payload is wanted:
            break
    assert [held[f"Figures/seam.max/{key}"] for key in ("Value", "Limit", "Unit")] == [value, 0.06, "mm"]


@pytest.mark.parametrize("size", SIZES[::2], ids=["1920", "390"])
def test_a_trend_zooms_and_leads_to_a_reject_that_leads_with_the_same_figure(line, seam, tab, size):
    tab.set_viewport_size(size)
    tab.goto(f"{line.url}/trends")
    chart = tab.locator("#charts .card").first
    expect(chart.locator("h3")).to_contain_text(re.compile(r"seam.max \(mm\).*max 0.06 mm"))
    assert chart.locator(".xtick text").first.bounding_box()["height"] > 11
    assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"]

    def centre_of(result_id):
        """Of its cross."""
        ids = chart.locator(".plot").evaluate(
            "plot => plot.data.find((each) => each.name == 'FAIL').customdata"
        )
        point = chart.locator(".trace").last.locator(".point").nth(ids.index(result_id))
        box = point.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    chart.scroll_into_view_if_needed()
    tab.mouse.move(*centre_of(REJECT - 2))
    tab.mouse.down()
    tab.mouse.move(*centre_of(REJECT + 3), steps=5)
    tab.mouse.up()
    expect(tab.get_by_role("button", name="Zoom out")).to_be_enabled()
    expect(chart.locator("h3")).to_contain_text(re.compile(r"of [4-6] parts"))
    tab.mouse.move(*centre_of(REJECT), steps=2)
    expect(chart.locator(".hovertext")).to_contain_text(value_text(seam["value"], "mm"))
    tab.mouse.click(*centre_of(REJECT))

    expect(tab).to_have_url(f"{line.url}/results/{REJECT}")
    lead = tab.locator(".readings div").first
    expect(lead).to_contain_text(f"seam.max · Displacement {value_text(seam['value'], 'mm')}")
    expect(lead).to_contain_text("max 0.06 mm")
    assert " px" not in tab.locator("main").inner_text()
    tab.get_by_role("link", name="Next").click()
    expect(tab.locator("h2 .name")).to_have_text(long_id(REJECT + 1))


@pytest.mark.parametrize("size", SIZES[1:], ids=["1366", "390"])
def test_a_lot_is_found_and_reported(line, tab, size):
    tab.set_viewport_size(size)
    tab.goto(line.url)
    tab.get_by_label("Part id, result number or tag").fill(f"lot={LOT}")
    tab.get_by_role("button", name="Find").click()
    expect(tab.locator("main h2")).to_contain_text(LOT)
    end, card = tab.locator(".gallery .name > span").nth(1), tab.locator(".gallery a").first.bounding_box()
    assert end.bounding_box()["x"] + end.bounding_box()["width"] < card["x"] + card["width"]
    tab.get_by_role("link", name="Their report").click()
    expect(tab.locator("h1")).to_contain_text(LOT)
    expect(tab.locator("#reasons td").first).to_have_text("Displacement limit: seam")
    expect(tab.locator(".map circle").first).to_be_visible()
    expect(tab.locator(".part img").first).not_to_have_js_property("naturalWidth", 0)
    expect(tab.locator("#events")).to_contain_text("parts in a row")
    assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.mark.parametrize("typed", ["20", "Result 20", " #20"])
def test_a_result_is_found_by_its_number(line, typed):
    assert 'href="/results/20"' in line.get(f"/search?{urlencode({'part_id': typed})}").text


@pytest.mark.parametrize("size", SIZES[:2], ids=["1920", "1366"])
def test_the_live_page_fits_and_shows_an_alarm_in_large_letters(line, tab, size):
    tab.set_viewport_size(size)
    tab.goto(line.url)
    expect(tab.locator(".fault")).to_contain_text("rejects in a row")
    assert tab.locator(".fault").bounding_box()["height"] > size["width"] / 30
    assert tab.evaluate("document.documentElement.scrollHeight") <= size["height"]
    assert tab.locator("#part").evaluate("part => part.scrollHeight <= part.clientHeight")


def test_a_reject_keeps_the_focus_while_parts_go_by(line, tab):
    tab.goto(line.url)
    tab.locator("#rejects .more").focus()
    tab.keyboard.press("Tab")
    chosen = tab.evaluate("document.activeElement.href")
    for count in (1, 4):  # it moves along the list, and then it would drop off
        for _ in range(count):
            line.scada.inspect()
        failed = sum(each["verdict"] == "FAIL" for each in line.scada.seen("result"))
        expect(tab.locator("#yield tr").nth(1).locator("td").nth(2)).to_have_text(str(failed))
    tab.keyboard.press("Enter")
    expect(tab).to_have_url(chosen)


def test_a_section_that_is_not_judged_says_so(tmp_path):
    recipe = {
        "name": "carton",
        "displacement": {"reference": "per_part", "judge": False, "limits": {"max_px": 2}},
        "roughness": {"limits": {"max_ra_um": 6.3}},
    }
    cameras = {"speckle": {"type": "simulated", "size_px": 300}, "microscope": {"type": "simulated"}}
    with served_line(tmp_path, cameras=cameras, recipe=recipe) as line:
        assert line.inspect("A-3")["verdict"] == "PASS"
        page = line.get("/results/1").text
        assert "Not judged" in page and "max 2 px" not in page
        assert "Displacement not judged" in line.get("/search?part_id=A-3").text
