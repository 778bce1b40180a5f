"""From an empty recipe to a proven one, in Chromium: by mouse, and by touch on a tablet."""

import re

import pytest
import yaml
from support.page import served_line
from support.visitor import PASSWORD, add_users, events

expect = pytest.importorskip("playwright.sync_api").expect

SIZE_PX = 400
TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}


class Hand:
    """A mouse, or a finger. Places are in the camera's pixels."""

    def __init__(self, tab):
        self.tab, self.by_touch = tab, tab.evaluate("navigator.maxTouchPoints > 0")
        self._screen = tab.context.new_cdp_session(tab)

    def press(self, name):
        self.hit(self.tab.get_by_role("button", name=name, exact=True))

    def hit(self, target):
        target.evaluate("each => each.closest('#stage') || each.scrollIntoView({block: 'end'})")
        target.tap() if self.by_touch else target.click()
        self.settle()

    def settle(self):
        expect(self.tab.locator("[aria-busy=true]")).to_have_count(0)

    def drag(self, *places):
        box, mouse = self.tab.locator("#drawing").bounding_box(), self.tab.mouse
        for n, place in enumerate(places):
            x, y = (
                box[axis] + box["width"] * (px + 0.5) / SIZE_PX for axis, px in zip("xy", place, strict=True)
            )
            if self.by_touch:
                self._touch("touchMove" if n else "touchStart", {"x": x, "y": y})
            else:
                mouse.move(x, y)
                n or mouse.down()
        self._touch("touchEnd") if self.by_touch else mouse.up()
        self.settle()

    def log_in(self, url, name):
        self.tab.goto(url)
        self.tab.get_by_label("Name").fill(name)
        self.tab.get_by_label("Password").fill(PASSWORD)
        self.press("Log in")

    def inspect(self, part_id):
        self.hit(self.tab.locator("summary", has_text="Reference"))
        self.tab.get_by_label("Part of the reference").fill(part_id)
        self.press("Take reference")
        expect(self.tab.locator(".operator .notice")).to_have_text("The reference is taken.")
        self.tab.get_by_label("Part to inspect").fill(part_id)
        self.press("Inspect")
        expect(self.tab.locator("#verdict .name")).to_have_text(part_id)
        return self.tab.locator(".word:visible")

    def _touch(self, kind, *points):
        self._screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


@pytest.mark.parametrize("tab", [{}, TABLET], ids=["mouse", "touch"], indirect=True)
def test_from_an_empty_recipe_to_a_proven_one(tmp_path, tab):
    add_users(tmp_path, eve="engineer")
    cameras = {"speckle": {"type": "simulated", "size_px": SIZE_PX}}
    with served_line(tmp_path, recipe={"name": "carton"}, cameras=cameras, ready=False) as line:
        hand = Hand(tab)
        hand.log_in(f"{line.url}/setup", "eve")
        hand.press("Start set-up")
        expect(tab.locator(".rate")).to_contain_text("400 × 400 px")
        expect(tab.locator("#drawing .part")).to_have_count(1)
        for exposure_us, finding in (("800", "too dark"), ("6000", "fit to be measured")):
            tab.get_by_label("Exposure").fill(exposure_us)
            hand.press("Try")
            expect(tab.locator(".findings")).to_contain_text(finding)
        hand.press("Save camera settings")

        hand.hit(tab.locator("#chessboard"))
        tab.get_by_label("Side of a square").fill("2,0")
        hand.press("Calibrate")
        hand.hit(tab.locator("#chessboard"))

        tab.select_option("#shape", "polygon")
        hand.press("Mask")
        for corner in ((10, 10), (110, 10), (10, 110), (10, 10)):
            hand.drag(corner)
        for tool, shape, places in (
            ("Mask", "circle", [(350, 50), (380, 50)]),
            ("Zone", "box", [(100, 250), (300, 350)]),
            ("Move", "box", [(300, 350), (340, 380)]),
            ("Point", "box", [(200, 120)]),
            ("Extensometer", "box", [(80, 190), (320, 190)]),
        ):
            tab.select_option("#shape", shape)
            hand.press(tool)
            hand.drag(*places)
        tab.get_by_label("Name", exact=True).first.fill("<b>seam")
        tab.keyboard.press("Tab")
        tab.locator("#fields select").select_option("per_part")

        for _ in range(3):
            hand.press("Capture reference")
            hand.press("Capture good part")
        hand.press("Propose limits")
        expect(tab.locator("#proposal td:first-child")).to_have_text(["whole part", "<b>seam"])
        hand.press("Accept these limits")
        hand.press("Check and save")
        hand.press("Save")
        expect(tab.locator("#message")).to_contain_text("Saved as version 2")
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        hand.press("End set-up")

        hand.hit(tab.get_by_role("link", name="Live"))
        expect(hand.inspect("A-1")).to_have_text("PASS")
        expect(hand.inspect("A-6")).to_have_text("FAIL")
        tab.goto(f"{line.url}/results/2", wait_until="domcontentloaded")
        tab.get_by_label("Decision").select_option("rework")
        hand.press("Record decision")

        line.daemon.kill()
        line.daemon.start()
        tab.goto(f"{line.url}/results/2", wait_until="domcontentloaded")
        expect(tab.locator("#decisions")).to_contain_text(
            re.compile(r"stays FAIL.*Rework, by eve", re.DOTALL)
        )
        hand.log_in(f"{line.url}/setup", "eve")
        expect(tab.locator("#drawing text")).to_have_text(
            ["mask 1", "mask 2", "<b>seam", "point1", "extensometer1"]
        )
        expect(tab.get_by_label("Exposure")).to_have_value("6000")
        assert line.inspect("A-3")["verdict"] == "FAIL"
        assert {event.user for event in events(line, "setup", "camera", "recipe", "decision")} == {"eve"}

    saved = yaml.safe_load((tmp_path / "carton.yaml").read_text())["displacement"]
    assert saved["mm_per_px"] == pytest.approx(36.7 / SIZE_PX, rel=0.005)
    assert len(saved["ignore"][0]["polygon_px"]) == 3
    assert saved["ignore"][1]["circle_px"] == pytest.approx([350, 50, 30], abs=2)
    assert saved["zones"][0]["box_px"] == pytest.approx([100, 250, 240, 130], abs=2)
    assert saved["points"][0]["at_px"] == pytest.approx([200, 120], abs=2)
    assert saved["extensometers"][0]["to_px"] == pytest.approx([320, 190], abs=2)
    assert 0 < saved["zones"][0]["limits"]["max_mm"] < 0.1
