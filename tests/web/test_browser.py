"""The page in Chromium, in front of a real daemon."""

import signal

import pytest
from support.page import served_line

from speckleqc.records.result import Result

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE_IDS = [
    "<b>",
    "=1+2",
    "../x",
    '"><img src=x onerror=alert(1)>',
    "{{7*7}} $a_$ &amp; %2F#?",
    "W" * 200,
]


def word(tab):
    """The one large word that can be seen."""
    return tab.locator(".word:visible")


def expect_pictures(tab, selector, count):
    expect(tab.locator(selector)).to_have_count(count)
    for image in tab.locator(selector).all():
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)


def messages(result):
    return [each.message for each in Result.model_validate(result).ranked_reasons[:4]]


def test_the_live_page_follows_the_line(line, tab):
    tab.goto(line.url)
    expect(tab.locator(".source")).to_have_text("simulated")
    shapes = set()
    for part_id, verdict in (("A-1", "PASS"), ("A-3", "FAIL"), ("A-9", "INVALID")):
        result = line.inspect(part_id)
        expect(word(tab)).to_have_text(verdict)
        expect(tab.locator("#verdict .name")).to_have_text(part_id)
        shapes.add(word(tab).locator("svg").inner_html())
        expect(tab.locator("#part h2")).to_contain_text(part_id)
        expect_pictures(tab, f"#part img[src^='/results/{result['id']}/']", 3)
        expect(tab.locator("#part .reasons li")).to_have_text(messages(result))
    assert len(shapes) == 3
    expect(tab.locator("#part")).to_contain_text("max 0.1 mm")
    expect(tab.locator("#rejects .name").first).to_have_text("A-9")
    expect(tab.locator("#trend a:has(svg)").first).to_contain_text("max 0.1 mm")


@pytest.mark.parametrize("part_id", HOSTILE_IDS, ids=range(len(HOSTILE_IDS)))
def test_a_part_id_stays_text(line, tab, part_id):
    line.scada.inspect(part_id=part_id)
    tab.goto(line.url)
    expect(tab.locator("#verdict .name")).to_have_text(part_id)
    expect(tab.locator("#rejects .name").first).to_have_text(part_id)
    tab.get_by_label("Part id").fill(part_id)
    tab.get_by_role("button", name="Find").click()
    expect(tab.locator(".gallery .name")).to_have_text([part_id])
    expect(tab.get_by_label("Part id")).to_have_value(part_id)
    tab.locator(".gallery a").click()
    expect(tab.locator("h2 .name")).to_have_text(part_id)
    tab.get_by_role("link", name="All of this part").click()
    expect(tab.locator(".gallery .name")).to_have_text([part_id])


def test_the_gallery_pages_through_every_reject_to_its_page(line, tab):
    failed = line.inspect("G-6")
    line.inspect("G-1")
    for number in range(20):
        line.scada.inspect(part_id=f"no reference {number}")
    tab.goto(f"{line.url}/rejects")
    seen = tab.locator(".gallery .name").all_inner_texts()
    tab.get_by_role("link", name="Older").click()
    expect(tab.get_by_role("link", name="Newest")).to_be_visible()
    seen += tab.locator(".gallery .name").all_inner_texts()
    assert seen[:21] == [f"no reference {number}" for number in reversed(range(20))] + ["G-6"]

    tab.get_by_role("link", name="FAIL", exact=True).click()
    expect(tab.locator(".gallery .name").first).to_have_text("G-6")
    expect_pictures(tab, ".gallery a:first-child img", 1)
    tab.locator(".gallery a").first.click()
    expect(tab.locator(".reasons")).to_contain_text(failed["reasons"][0]["message"])
    expect_pictures(tab, "figure img", 6 + any(failed["displacement"]["overlap"]))


@pytest.mark.parametrize("width", [1920, 1366, 768, 390])
def test_every_page_fits_the_screen(line, tab, width):
    result = line.inspect("W" * 199 + "9")
    tab.set_viewport_size({"width": width, "height": 1000})
    for path in ("/rejects", "/trends", "/report", f"/results/{result['id']}", "/"):
        tab.goto(line.url + path, wait_until="domcontentloaded")
        tab.wait_for_function("() => document.styleSheets.length")
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, path
    expect(word(tab)).to_have_text("INVALID")
    box = tab.evaluate("document.querySelector('#verdict .word').getBoundingClientRect().toJSON()")
    assert box["width"] > width / 4
    assert box["x"] + box["width"] < width


def test_a_pass_does_not_stand_while_the_station_is_frozen_or_gone(line, tab):
    line.inspect("S-1")
    tab.goto(line.url)
    expect(word(tab)).to_have_text("PASS")
    line.daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(word(tab)).to_have_text("STALE")
        expect(tab.locator("#health")).not_to_have_css("filter", "none")
    finally:
        line.daemon.process.send_signal(signal.SIGCONT)
    line.inspect("S-2")
    expect(word(tab)).to_have_text("PASS")
    expect(tab.locator("#health")).to_have_css("filter", "none")

    line.daemon.kill()
    expect(word(tab)).to_have_text("STALE")
    line.daemon.start()
    expect(word(tab)).to_have_text("WAITING")
    expect(tab.locator("#part h2")).to_contain_text("S-2")
    line.scada.status()


def test_a_pass_does_not_stand_if_the_script_never_runs(line, tab):
    line.inspect("S-4")
    tab.route("**/live.js", lambda route: route.abort())
    tab.goto(line.url)
    expect(tab.locator("#verdict")).to_contain_text("PASS")
    expect(word(tab)).to_have_text("STALE")


def test_an_old_pass_goes_stale(tmp_path, tab):
    with served_line(tmp_path, web={"stale_after_s": 1}) as line:
        tab.goto(line.url)
        expect(word(tab)).to_have_text("WAITING")
        line.inspect("A-1")
        expect(tab.locator("#verdict")).to_contain_text("No new part")
        expect(word(tab)).to_have_text("STALE")
        expect(tab.locator("#verdict")).to_contain_text("A-1")
