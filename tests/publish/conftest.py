import pytest
from support.broker import Broker

from speckleqc.publish import feed, link


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(link, "RECONNECT_S", (0.02, 0.03))
    monkeypatch.setattr(link, "STATUS_CHECK_S", 0.05)
    monkeypatch.setattr(feed, "RETRY_S", 0.05)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker", persistent=True) as running:
        yield running
