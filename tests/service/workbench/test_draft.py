"""Settings from the page are written into the recipe's own text."""

import pytest
import yaml

from speckleqc.service.workbench.draft import settings_of, text_of

TEXT = """\
# From drawing 17
name: "007"
Displacement:
  limits: {max_px: 2.0}  # agreed with the customer
  zones:
    - {name: seam, box_px: [0, 0, 99, 50]}
"""


def test_comments_and_spelling_stay():
    settings = settings_of(TEXT)
    settings["displacement"]["limits"]["max_px"] = "1.5"
    assert text_of(settings, TEXT) == TEXT.replace("2.0", "1.5")


@pytest.mark.parametrize("name", ["null", "1.0", "a: b # c", "true", "Nähte 'x'", "${x}"])
def test_a_name_stays_text(name):
    settings = settings_of(TEXT)
    settings["displacement"]["zones"][0]["name"] = name
    assert settings_of(text_of(settings, TEXT)) == settings


def test_a_change_does_not_follow_an_alias():
    text = "displacement:\n  limits: &same {max_px: 2}\n  zones: [{name: a, limits: *same}]\n"
    settings = settings_of(text)
    settings["displacement"]["limits"]["max_px"] = 9
    assert yaml.safe_load(text_of(settings, text))["displacement"]["zones"][0]["limits"] == {"max_px": 2}
