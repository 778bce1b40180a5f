import pytest
from support.stored import Store

from speckleqc.rules.referencing import Referencing
from speckleqc.store.references import References


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


@pytest.fixture
def started(tmp_path, store):
    """Each call is a restart."""
    return lambda geometry="replay": Referencing(
        References(tmp_path, 1e9), store.database, geometry, store.health
    )
