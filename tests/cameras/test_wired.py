from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.live_cameras import eventually, scene, shows

from speckleqc.cameras.pulses import PulseLedger
from speckleqc.errors import CameraError


def collect(camera, count):
    edges = []
    eventually(lambda: edges.extend(camera.edges(0.1)) or len(edges) >= count)
    return edges + camera.edges(0.4)


@pytest.mark.parametrize("lacks", [[], ["CounterValue"], ["TimestampLatch"]])
def test_each_pulse_gives_one_edge_with_its_own_frame(flir, connect, health, lacks):
    flir.set(lacks=lacks)
    camera = connect(flir, wired=True)
    assert ("cannot count pulses" in camera.opened.doubt) == bool(lacks)
    faults = [None, "lost", None, "incomplete", "lost", "lost", None, None]
    for number, fault in enumerate(faults):
        flir.show(scene(number))
        flir.pulse(fault)
    edges = collect(camera, len(faults))
    assert len(edges) == len(faults)
    for number, (edge, fault) in enumerate(zip(edges, faults, strict=True)):
        assert edge.image is None if fault else shows(edge.image, number)
    assert health.counters() == {"speckle_frames_lost": 3, "speckle_frames_incomplete": 1}


@pytest.mark.parametrize("fault", ["lost", "ignored", "late"])
def test_a_last_pulse_without_a_frame_is_answered_once(flir, connect, fault):
    camera = connect(flir, wired=True)
    flir.pulse()
    flir.pulse(fault)
    assert [edge.image is None for edge in collect(camera, 2)] == [False, True]
    flir.show(scene(1))
    flir.pulse()
    [edge] = collect(camera, 1)
    assert shows(edge.image, 1)


def test_an_edge_has_the_time_of_its_pulse_however_late_it_is_read(flir, connect):
    camera = connect(flir, wired=True, delay_s=0.06, trigger_line="Line2", trigger_edge="falling")
    wanted = {"TriggerDelay": 60000, "TriggerSource": "Line2", "TriggerActivation": "FallingEdge"}
    assert wanted.items() <= flir.state["nodes"].items()
    time_s = flir.pulse("slow")
    [edge] = collect(camera, 1)
    assert edge.time_s == pytest.approx(time_s, abs=0.25)
    with pytest.raises(CameraError, match="pulse"):
        camera.grab()


def test_a_wired_camera_comes_back_after_a_freeze_and_an_unplug(flir, connect, health):
    camera = connect(flir, wired=True)
    flir.pulse()
    collect(camera, 1)
    flir.freeze()
    flir.pulse()
    eventually(lambda: [edge.image is None for edge in camera.edges(0.1)] == [True])
    flir.unplug()
    eventually(lambda: camera.edges(0.05) or "No FLIR" in health.alarms().get("speckle_camera", ""))
    assert camera.edges(0.05) == []
    flir.plug()
    eventually(lambda: camera.ready)
    flir.pulse()
    assert shows(collect(camera, 1)[0].image, 0)


def test_a_late_frame_stamped_after_its_pulse_was_counted_does_not_answer_the_next():
    ledger = PulseLedger(Counter())
    ledger.read_counter(0, 0)
    ledger.read_counter(1, 10.001)
    assert len(ledger.write_off(11)) == 1
    ledger.read_counter(2, 15.001)
    edges = ledger.frame(0, 10.03, "first") + ledger.frame(1, 15.03, "second")  # stamped at the last row
    assert [edge.image for edge in edges] == ["second"]


FATES = st.sampled_from(["whole", "incomplete", "lost", "ignored"])


@given(st.lists(st.tuples(FATES, st.sampled_from([0.03, 0.5, 3.0]), st.booleans()), max_size=30))
def test_the_ledger_answers_every_pulse_once_and_gives_every_whole_frame(pulses):
    ledger, edges, now_s, frame_id = PulseLedger(Counter()), [], 0.0, 7
    ledger.read_counter(40, now_s)
    for number, (fate, pause_s, counted_first) in enumerate(pulses):
        if counted_first:
            ledger.read_counter(41 + number, now_s + 0.001)
        if fate in ("whole", "incomplete"):
            edges += ledger.frame(*((frame_id, now_s, number) if fate == "whole" else (None, now_s, None)))
        frame_id += fate != "ignored"
        ledger.read_counter(41 + number, now_s + 0.01)
        now_s += pause_s
        edges += ledger.write_off(now_s - 1)
    edges += ledger.write_off(now_s + 1)
    assert len(edges) == len(pulses)
    whole = [number for number, (fate, *_) in enumerate(pulses) if fate == "whole"]
    assert [edge.image for edge in edges if edge.image is not None] == whole
