import pytest
from support.station import part, write_station
from support.threaded import Threaded

ODD = {"로트": "=1+2", '<b>"it\'s"</b>': "<script>x</script>"}


@pytest.fixture
def line(tmp_path, broker, scada):
    with Threaded(write_station(tmp_path, broker.port, frames=[part().before]), scada) as line:
        yield line


def test_tags_stand_until_changed_and_a_commands_own_are_for_one_part(line, scada):
    assert scada.command("tags", tags={"lot": "L1", "shift": "A"})["ok"]
    assert scada.inspect(tags={"shift": "B", **ODD})["tags"] == {"lot": "L1", "shift": "B", **ODD}
    line.restart()
    assert scada.inspect()["tags"] == {"lot": "L1", "shift": "A"}
    assert scada.command("tags", tags={"shift": "", "order": 17.5})["ok"]
    assert scada.inspect()["tags"] == {"lot": "L1", "order": "17.5"}
    scada.status(lambda status: status["tags"] == {"lot": "L1", "order": "17.5"})
    assert [event.details["tags"]["lot"] for event in line.events("tags")] == ["L1", "L1"]


def test_tags_past_the_limits_are_refused(line, scada):
    nine = {str(number): "x" for number in range(9)}
    for tags in (nine, {"a" * 41: "x"}, {"a": "x" * 101}, {"a=b": "x"}, {" ": "x"}, {"a": ["x"]}, "lot"):
        assert "up to 8 tags" in scada.command("inspect", tags=tags)["error"]
    assert scada.command("tags", tags=dict(list(nine.items())[:8]))["ok"]
    assert "holds 8" in scada.command("tags", tags={"8": "x"})["error"]
