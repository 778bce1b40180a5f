"""A data folder that went back in time with its id file: as a copy, or in a snapshot of the machine."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support.broker import Broker
from support.station import part, write_station
from support.stored import Store
from support.threaded import Threaded

SUMMARY = "speckleqc/line-1/summary"
COPIES = {
    "with its times": "rm -r data; cp -a copy data",
    "without its times": "rm -r data; cp -r copy data",
    "over the files": "cp -a copy/. data",
    "over the files, without times": "cp -r copy/. data",
    "only what differs": "cp -a --remove-destination copy/ids copy/station.db data",
    "by renaming": "rm -r data; mv copy data",
}


@pytest.fixture
def line(tmp_path, broker, scada):
    with Threaded(write_station(tmp_path, broker.port, frames=[part().before]), scada) as line:
        scada.command("reference")
        scada.inspect()
        yield line


def take_snapshot(line):
    shutil.copytree(line.data_dir, line.folder / "snapshot", ignore=shutil.ignore_patterns("*.socket"))


def go_back(line):
    """As with a snapshot of the disk, nothing in the folder shows it."""
    line.stop()
    shutil.rmtree(line.data_dir)
    shutil.copytree(line.folder / "snapshot", line.data_dir, ignore=shutil.ignore_patterns("original"))


def inspect(scada):
    """Returns the id, once the broker holds its summary."""
    result_id = scada.inspect()["id"]
    scada.first("summary", lambda summary: summary["id"] == result_id)
    return result_id


@pytest.mark.parametrize("way", COPIES)
def test_a_folder_that_was_copied_back_repeats_no_id(tmp_path, way):
    data = tmp_path / "data"
    data.mkdir()
    with Store(data) as store:
        store.inspect()
        store.accept()
    while True:  # until the file system's coarse clock has moved on
        shutil.copytree(data, tmp_path / "copy", dirs_exist_ok=True)
        if (tmp_path / "copy/ids").stat().st_ctime_ns > (data / "ids").stat().st_ctime_ns:
            break
    with Store(data) as store:
        store.finish(*store.ledger.unfinished())
        store.inspect(3)
    subprocess.run(["sh", "-ec", COPIES[way]], cwd=tmp_path, check=True)
    with Store(data) as store:
        assert store.ledger.unfinished() == []
        new_id = store.inspect().id
        assert new_id > 5 and store.gaps() == [(2, new_id - 1, "restore")]
    data.rename(tmp_path / "moved")
    with Store(tmp_path / "moved") as store:
        assert (store.inspect().id, len(store.events("restore"))) == (new_id + 1, 1)


@pytest.mark.parametrize("later_parts", [0, 2])
def test_a_snapshot_repeats_no_id_and_gives_no_part_a_second_result(line, scada, later_parts):
    with line.holding_parts():
        ids = [scada.command("inspect")["id"]]
        take_snapshot(line)
    scada.first("summary", lambda summary: summary["id"] == ids[0])
    ids += [inspect(scada) for _ in range(later_parts)]
    for _ in range(2):
        go_back(line)
        line.start()
        ids.append(inspect(scada))
        assert ids[-1] > ids[-2]
    line.restart()
    assert inspect(scada) == ids[-1] + 1
    assert [gap["cause"] for gap in scada.status()["gaps"]] == ["restore"]
    assert {result["verdict"] for result in scada.seen("result")} == {"PASS"}


def test_a_snapshot_is_noticed_when_a_broker_that_was_away_answers(line, scada, monkeypatch):
    line.stop()
    take_snapshot(line)
    line.start()
    last_id = inspect(scada)
    go_back(line)
    monkeypatch.setattr("speckleqc.publish.seal.retained_summary", lambda station: b"")
    line.start()
    assert inspect(scada) > last_id
    line.restart()
    assert len(line.events("restore")) == 1


@pytest.mark.parametrize("forged", [{"id": 2}, {"id": 2**70}, {"id": 9, "seal": "é"}, {"seal": None}, None])
def test_a_summary_that_the_station_did_not_seal_changes_nothing(line, scada, forged):
    genuine = scada.first("summary", lambda summary: summary["id"] == 1)
    line.stop()
    scada.publish(SUMMARY, json.dumps(forged and genuine | forged), retain=True).wait_for_publish()
    line.start()
    assert (scada.inspect()["id"], line.events("restore", "gap")) == (2, [])


def test_a_snapshot_is_noticed_under_the_shipped_access_rules(tmp_path):
    rules = (Path(__file__).parents[2] / "deploy/mosquitto/speckleqc.acl").read_text()
    (tmp_path / "acl").write_text(rules)
    with Broker(tmp_path / "broker", f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker:
        scada = broker.listen(login=("scada", None))
        mqtt = {"port": broker.port, "username": "line-1"}
        with Threaded(write_station(tmp_path, frames=[part().before], mqtt=mqtt), scada) as line:
            line.stop()
            take_snapshot(line)
            line.start()
            last_id = inspect(scada)
            go_back(line)
            line.start()
            assert inspect(scada) > last_id


def test_the_summary_of_an_earlier_station_of_this_name_changes_nothing(line, scada):
    inspect(scada)
    line.stop()
    shutil.rmtree(line.data_dir)
    line.start()
    assert (scada.command("inspect")["id"], line.events("restore", "gap")) == (1, [])
