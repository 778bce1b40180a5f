"""The specification's rules for metrics and commands. Comments give their ids, less the tck-id- prefix."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.broker import free_port, wait_until
from support.figures import figure
from support.linked import Linked, make_field
from support.sparkplug import Host, ncmd, values

from speckleqc.publish.sparkplug import node, tags
from speckleqc.publish.sparkplug.inbound import parse_ncmd
from speckleqc.publish.sparkplug.wire import DataSet, DataType, Metric, Payload
from speckleqc.records import time_text

PLANT = {"group": "plant"}


def by_name(payload):
    return {metric.name: metric for metric in payload.metrics}


def properties(metric):
    # payloads-propertyset-keys-array-size
    return dict(zip(metric.properties.keys, metric.properties.values, strict=True))


@pytest.fixture
def host(broker):
    return Host(broker.listen())


@pytest.fixture
def line(broker, host, tmp_path):
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as running:
        host.nth("NBIRTH")
        yield running


def test_a_zero_is_written_out():
    payload = Payload(metrics=[Metric(name="bdSeq", datatype=4, long_value=0)])
    assert payload.SerializeToString() == b"\x12\x0b" + b"\x0a\x05bdSeq" + b"\x20\x04" + b"\x58\x00"


def test_a_birth_describes_every_metric_that_follows(host, line):
    host.write({"Command/Inspect": True})
    host.data("Status/Pass Count", 1)
    birth = by_name(host.nth("NBIRTH"))
    assert len({name.lower() for name in birth}) == len(host.nth("NBIRTH").metrics)
    for metric in birth.values():
        assert metric.datatype and metric.timestamp  # payloads-metric-datatype-req
        # operational-behavior-data-publish-nbirth-values
        assert metric.is_null == (values(Payload(metrics=[metric]))[metric.name] is None)
        assert all(
            value.type for value in properties(metric).values()
        )  # payloads-metric-propertyvalue-type-req
        quality = properties(metric)["Quality"]  # payloads-propertyset-quality-value-type and -value
        assert (quality.type, quality.int_value) == (
            3,
            0 if metric.name.startswith(("Disp", "Rough")) else 192,
        )
    rebirth = birth["Node Control/Rebirth"]  # topics-nbirth-rebirth-metric
    assert rebirth.datatype == 11 and rebirth.HasField("boolean_value") and not rebirth.boolean_value
    assert properties(birth["Roughness/Ra"])["engUnit"].string_value == "µm"
    assert birth["Result/Verdict"].is_null
    for payload in host.seen("NDATA"):
        assert abs(payload.timestamp / 1000 - time.time()) < 600  # payloads-timestamp-in-UTC
        for metric in payload.metrics:  # topics-nbirth-metrics, payloads-name-requirement
            assert metric.datatype == birth[metric.name].datatype and metric.timestamp


def test_data_hold_only_the_verdict_and_what_changed(host, line):
    # topics-ddata-payload, principles-rbe-recommended
    assert values(host.data("Result/Id", line.produce()))["Roughness/Ra"] == 3.5
    alike = values(host.data("Result/Id", line.produce()))
    assert alike.keys() - {"Result/Time"} == {"Result/Id", "Result/Verdict", "Result/Passed"}
    host.data("Status/Pass Count", 2)
    count = len(host.messages())
    time.sleep(0.3)
    assert len(host.messages()) == count


def test_what_was_not_measured_is_null_and_bad(host, line):
    line.produce()
    data = by_name(host.data("Result/Id", line.produce(side=0)))
    assert data["Result/Verdict"].string_value == "INVALID" and not data["Result/Passed"].boolean_value
    for name in ("Displacement/Max", "Roughness/Ra"):
        assert data[name].is_null and not data[name].HasField("double_value")
        assert properties(data[name])["Quality"].int_value == 0
    assert properties(data[tags.FIELD])["Quality"].int_value == 0
    again = by_name(host.data("Result/Id", line.produce()))
    assert properties(again["Roughness/Ra"])["Quality"].int_value == 192
    assert tags.metric("Displacement/Max", float("nan"), 1).is_null


def test_a_data_set_describes_its_columns_in_data_too(host, line):
    # payloads-dataset-column-size, -column-num-headers, -parameter-type-req, -types-value
    for payload in (host.nth("NBIRTH"), host.data("Result/Id", line.produce())):
        table = DataSet.FromString(values(payload)[tags.FIELD])
        assert (table.num_of_columns, table.columns, table.types) == (
            5,
            ["x", "y", "dx", "dy", "sigma"],
            [9] * 5,
        )


def test_missed_results_follow_the_birth_as_history_with_their_own_times(broker, host, tmp_path):
    with Linked(tmp_path, free_port(), sparkplug=PLANT) as line:
        for number in range(1, 4):
            line.produce(time=time_text(number * 1000), displacement=make_field(3))
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        birth = host.nth("NBIRTH")
        live = host.data("Result/Id", line.produce())
        wait_until(lambda: line.backlog("sparkplug") == 0)
    assert (values(birth)["Result/Id"], values(birth)["Result/Time"]) == (3, 3_000_000)
    times = [metric.timestamp for metric in birth.metrics]
    assert times == sorted(times)  # operational-behavior-data-publish-nbirth-order
    assert host.result_ids() == [1, 2, 3, 4]
    for number in range(1, 4):
        history = host.data("Result/Id", number)
        assert values(history)["Result/Verdict"] == "PASS"
        assert {(m.is_historical, m.timestamp) for m in history.metrics} == {(True, number * 1_000_000)}
    assert not any(metric.is_historical for metric in (*live.metrics, *birth.metrics))


def test_a_birth_is_stamped_with_the_present_and_no_live_value_is_older(host, line):
    host.data("Result/Id", line.produce(time=time_text(1000)))
    asked_ms = time.time() * 1000 - 1
    host.write({"Node Control/Rebirth": True})
    (birth_ms,) = {metric.timestamp for metric in host.nth("NBIRTH", 2).metrics}
    assert birth_ms >= asked_ms
    late = host.data("Result/Id", line.produce(time=time_text(2000)))  # triggered before the birth
    assert {(metric.is_historical, metric.timestamp) for metric in late.metrics} == {(False, birth_ms)}
    assert values(late)["Result/Time"] == 2_000_000


def test_a_clock_that_steps_back_past_the_birth_brings_a_new_one(host, line, monkeypatch):
    monkeypatch.setattr(node, "_now_ms", lambda: round(time.time() * 1000) - 3_600_000)
    assert host.nth("NBIRTH", 2).metrics[0].timestamp < host.nth("NBIRTH").metrics[0].timestamp


def test_data_sets_can_be_left_out(broker, host, tmp_path):
    with Linked(tmp_path, broker.port, sparkplug=PLANT | {"datasets": False}) as line:
        host.nth("NBIRTH")
        assert values(host.data("Result/Id", line.produce()))["Displacement/Max"] == 3.625
        host.write({"Command/Resend": "1", "Node Control/Rebirth": True})
        host.wait(lambda: len(host.result_ids()) > 1 and len(host.seen("NBIRTH")) == 2)
    assert DataType.DATASET not in {
        metric.datatype for _, payload in host.messages() for metric in payload.metrics
    }


def test_commands_act_and_are_answered(host, line):
    host.write({"Command/Inspect Part": "A-17"})
    assert values(host.data("Reply/Count", 1))["Reply/Result Id"] == 1
    host.data("Result/Part Id", "A-17")
    host.write({"Command/Recipe": "lid"})
    host.data("Status/Recipe", "lid")
    host.write({"Command/Inspect": 1})
    reply = values(host.data("Reply/Count", 3))
    assert not reply["Reply/Ok"] and "Write a Boolean" in reply["Reply/Error"]
    assert [command.command for command in line.commands] == ["inspect", "recipe"]


def test_a_retained_command_is_ignored(broker, host, tmp_path, caplog):
    host.write({"Command/Replace Reference": True}, retain=True)
    host.wait(lambda: host.listener.messages)
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        host.write({"Command/Inspect": True})
        host.data("Reply/Count", 1)
    assert [command.command for command in line.commands] == ["inspect"] and "retained NCMD" in caplog.text


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ({"Command/Inspect": True}, {"command": "inspect"}),
        ({"Command/Reference": True}, {"command": "reference"}),
        ({"Command/Reference Part": "7"}, {"command": "reference", "part_id": "7"}),
        ({"Command/Replace Reference": True}, {"command": "reference", "replace": True}),
        ({"Command/New Area": True}, {"command": "reference", "replace": True, "new_area": True}),
    ],
)
def test_each_command_metric_is_a_json_command(written, command):
    assert [found.model_dump(exclude_defaults=True) for found in parse_ncmd(ncmd(written))[1]] == [command]


def test_a_released_button_does_nothing():
    assert parse_ncmd(ncmd({"Command/Inspect": False, "Command/Recipe": ""})) == (False, [])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (ncmd({"Result/Verdict": "PASS"}), "cannot be written"),
        (ncmd({"Command/Recipe": True}), "Write a String"),
        (ncmd({"Command/Inspect Part": "x" * 201}), "1 to 200 characters"),
        (ncmd({"Command/Inspect Part": "x" * 9000}), "at most 8192"),
        (ncmd({"Command/Inspect Part": "xx"}).replace(b"xx", b"\xff\xfe"), "1 to 200 characters"),
        (b'{"command": "inspect"}', "not a Sparkplug B payload"),
    ],
    ids=lambda value: "payload" if isinstance(value, bytes) else None,  # it holds the time
)
def test_an_unusable_command_gets_one_error(payload, cause):
    # operational-behavior-data-commands-ncmd-metric-name and -value
    (reply,) = parse_ncmd(payload)[1]
    assert not reply.ok and cause in reply.error


@given(st.integers(0, 60), st.binary(max_size=4))
def test_a_garbled_command_never_raises(place, garble):
    payload = ncmd({"Command/Inspect Part": "A-17", "Command/Recipe": "lid"})
    for command in parse_ncmd(payload[:place] + garble + payload[place + len(garble) :])[1]:
        assert command.to_json()


def test_a_new_figure_or_unit_is_announced_by_a_birth_before_its_live_value(host, line):
    value = "Figures/seam.max/Value"
    for births, number, unit in ((2, 2.0, "px"), (2, 3.0, "px"), (3, 0.1, "mm")):
        line.produce(figures=[figure(number, "seam.max", unit=unit)], tags={"lot": "시편"})
        assert not by_name(host.data(value, number))[value].is_historical
        assert len(host.seen("NBIRTH")) == births
        assert properties(by_name(host.nth("NBIRTH", births))[value])["engUnit"].string_value == unit
    host.data("Result/Tags", '{"lot": "시편"}')
    other = by_name(host.data("Result/Id", line.produce(figures=[])))
    assert other[value].is_null and other["Figures/seam.max/Limit"].is_null


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("lot=a=b", {"lot": "a=b"}),
        ("lot=", {"lot": ""}),
        ('{"a": 1.10}', {"a": "1.10"}),
        ("L1", None),
        ("{", None),
    ],
)
def test_a_host_sets_tags(text, changes):
    (command,) = parse_ncmd(ncmd({"Command/Tags": text}))[1]
    assert getattr(command, "tags", None) == changes


@pytest.mark.parametrize("sort_keys", [False, True])
@pytest.mark.parametrize("side", [0, 3])
def test_a_stored_result_gives_the_same_metrics_without_its_unused_lists(tmp_path, side, sort_keys):
    with Linked(tmp_path, free_port()) as line:
        line.produce(side=side, part_id=',"quality":[', tags={"lot": "L1", "quality": "[", "rigid": "yes"})
        result = line.ledger.newest()
    stored = json.loads(result.to_json()) | {"station": '"strain":{}'}
    if side:
        stored["displacement"]["outlines"] = {name: [[[1, 2], [3, 4]]] for name in ("status", "strain")}
    lean = tags.lean_result(json.dumps(stored, separators=(",", ":"), sort_keys=sort_keys).encode())
    assert tags.result_values(lean, with_field=True) == tags.result_values(result, with_field=True)
    assert not side or (result.displacement.quality and not lean.displacement.quality)
