import shutil

import pytest
from support.page import served_line

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    with served_line(tmp_path_factory.mktemp("line")) as line:
        yield line


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=120_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def tab(browser, request):
    """Fails the test on a script error, a dialog, a breach of the security policy or an outside request."""
    device = {"viewport": {"width": 1440, "height": 900}} | getattr(request, "param", {})
    tab, faults = browser.new_page(**device), []
    tab.set_default_timeout(120_000)
    tab.on("pageerror", faults.append)
    tab.on("dialog", faults.append)
    tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message))
    tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request))
    yield tab
    tab.close()
    assert not faults
