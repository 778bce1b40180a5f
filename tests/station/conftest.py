import pytest
from support.broker import Broker


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker", persistent=True) as broker:
        yield broker


@pytest.fixture
def scada(broker):
    return broker.listen()
