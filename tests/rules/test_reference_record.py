import shutil

import numpy as np
import pytest
from support.station import part

from speckleqc.errors import Refused
from speckleqc.images import read_image
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.event import Origin
from speckleqc.rules.referencing import Referencing
from speckleqc.settings.station import StorageSettings
from speckleqc.store.evidence import reference_path
from speckleqc.store.references import References
from speckleqc.store.retention import prune

FIRST, SECOND = part().before, part(seed=2).before
CARTON = Inspector(Recipe(name="carton"))


def started(store, max_bytes=1e9):
    return Referencing(References(store.database.data_dir, max_bytes), store.database, "replay", store.health)


def changes(store):
    events = store.events("reference")
    return [
        (each.interface, each.user, each.details["replaced"], each.details["reference"]) for each in events
    ]


def test_each_standing_reference_is_on_record_with_its_origin(store):
    first = started(store).take(CARTON, None, FIRST).name.id
    second = started(store).take(CARTON, None, SECOND, Origin(interface="modbus", user="10.0.0.7")).name.id
    started(store).prepared(CARTON, None)
    assert changes(store) == [("station", None, None, first), ("modbus", "10.0.0.7", first, second)]


def test_a_parts_reference_is_on_record_only_when_it_is_replaced(store):
    first, second = (started(store).take(CARTON, "A-1", image).name.id for image in (FIRST, SECOND))
    assert changes(store) == [("station", None, first, second)]


def test_a_reference_file_that_was_exchanged_is_on_record(store, tmp_path):
    first = started(store).take(CARTON, None, FIRST).name.id
    (path,) = tmp_path.rglob("standing.npz")
    shutil.copy(path, tmp_path / "copy")
    second = started(store).take(CARTON, None, SECOND).name.id
    shutil.copy(tmp_path / "copy", path)
    started(store).prepared(CARTON, None)
    assert changes(store)[2:] == [("station", None, second, first)]


def test_a_replaced_reference_stays_as_long_as_the_results_before_it(store, tmp_path):
    path = reference_path(tmp_path, started(store).take(CARTON, None, FIRST).name.id)
    store.inspect(age_s=9 * 86400)
    under_way, _ = store.accept(age_s=5 * 86400)
    started(store).take(CARTON, None, SECOND)
    store.finish(under_way)
    store.outbox.acknowledge(store.inspect().id)
    prune(store.ledger, tmp_path, StorageSettings(max_age_days=7))
    assert np.array_equal(read_image(path), FIRST)
    prune(store.ledger, tmp_path, StorageSettings(max_age_days=3))
    assert not path.exists()


def test_a_full_quota_is_an_alarm_until_a_reference_fits(store):
    with pytest.raises(Refused):
        started(store, 1000).take(CARTON, "A-1", FIRST)
    assert "max_references_mb" in store.health.alarms()["references_full"]
    started(store).take(CARTON, "A-1", FIRST)
    assert store.health.alarms() == {}
