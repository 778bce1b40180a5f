from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.live_cameras import eventually, scene, shows
from support.station import write_station

from speckleqc.cameras.pulses import PulseLedger
from speckleqc.errors import CameraError, InputError
from speckleqc.settings.station import load_station

PERIOD = 65520


def collect(camera, count):
    edges = []
    eventually(lambda: edges.extend(camera.edges(0.1)) or len(edges) >= count)
    return edges + camera.edges(0.4)


@pytest.mark.parametrize("lacks", [[], ["CounterValue"], ["CounterTriggerSource"], ["TimestampLatch"]])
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


def test_no_pulse_is_missed_as_the_counter_starts_over(flir, connect, health):
    flir.set(counter_period=5)
    camera = connect(flir, wired=True)
    for _ in range(2):
        for faults in ([None] * 3, ["ignored"] * 2):
            for fault in faults:
                flir.pulse(fault)
            assert len(collect(camera, len(faults))) == len(faults)
    assert health.alarms() == {}


def test_frames_without_counts_are_an_alarm_until_the_counter_moves(flir, connect, health):
    camera = connect(flir, wired=True)
    flir.set(counter_stalled=True)
    flir.pulse()
    flir.pulse()
    assert all(shows(edge.image, 0) for edge in collect(camera, 2))
    assert "does not count" in health.alarms()["pulse_counter"]
    flir.set(counter_stalled=False)
    flir.pulse()
    assert len(collect(camera, 1)) == 1
    assert health.alarms() == {}


@pytest.mark.parametrize(("debounce_us", "parts"), [(None, 2), (5000, 1)])
def test_a_contact_that_bounces_is_one_part_with_debounce(flir, connect, debounce_us, parts):
    camera = connect(flir, wired=True, trigger_line="line2", strobe_line="line1", debounce_us=debounce_us)
    flir.pulse(time_s=flir.pulse() + 0.002)
    assert len(collect(camera, parts)) == parts


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"delay_s": 0.2}, "delay_s.* over the 0.0655 s"),
        ({"trigger_line": "line2", "strobe_line": "Line2"}, "both trigger_line and strobe_line"),
    ],
)
def test_wiring_that_no_camera_could_take_is_refused_with_the_file(tmp_path, keys, words):
    cameras = {"speckle": {"type": "spinnaker", **keys}}
    with pytest.raises(InputError, match=words):
        load_station(write_station(tmp_path, cameras=cameras, trigger={"type": "hardware"}))


def test_an_edge_has_the_time_of_its_pulse_however_late_it_is_read(flir, connect):
    camera = connect(flir, wired=True, delay_s=0.0655, trigger_line="Line2", trigger_edge="falling")
    wanted = {"TriggerDelay": 65500, "TriggerSource": "Line2", "TriggerActivation": "FallingEdge"}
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
    ledger.read_counter(0, PERIOD, 0)
    ledger.read_counter(1, PERIOD, 10.001)
    assert len(ledger.write_off(11)) == 1
    ledger.read_counter(2, PERIOD, 15.001)
    edges = ledger.frame(0, 10.03, "first") + ledger.frame(1, 15.03, "second")  # stamped at the last row
    assert [edge.image for edge in edges] == ["second"]


FATES = st.sampled_from(["whole", "incomplete", "lost", "ignored"])


@given(st.lists(st.tuples(FATES, st.sampled_from([0.03, 0.5, 3.0]), st.booleans()), max_size=30))
@example([(fate, 0.5, False) for fate in ("whole", "lost", "incomplete", "whole")])
def test_the_ledger_answers_every_pulse_once_and_gives_every_whole_frame(pulses):
    ledger, edges, now_s, frame_id = PulseLedger(Counter()), [], 0.0, 7
    ledger.read_counter(PERIOD - 5, PERIOD, now_s)
    for number, (fate, pause_s, counted_first) in enumerate(pulses):
        if counted_first:
            ledger.read_counter((PERIOD - 4 + number) % PERIOD, PERIOD, now_s + 0.001)
        if fate in ("whole", "incomplete"):
            edges += ledger.frame(*((frame_id, now_s, number) if fate == "whole" else (None, now_s, None)))
        frame_id += fate != "ignored"
        ledger.read_counter((PERIOD - 4 + number) % PERIOD, PERIOD, now_s + 0.01)
        now_s += pause_s
        edges += ledger.write_off(now_s - 1)
    edges += ledger.write_off(now_s + 1)
    assert len(edges) == len(pulses)
    assert not ledger.counter_stalled
    whole = [number for number, (fate, *_) in enumerate(pulses) if fate == "whole"]
    assert [edge.image for edge in edges if edge.image is not None] == whole
