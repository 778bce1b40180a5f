import csv

import numpy as np
import pytest
import yaml
from support.broker import wait_until
from support.station import Daemon, part, speckleqc, write_station

from speckleqc.synth.line import Defect

GOOD, SLIPPED = part(), part(Defect.SLIP)


def outcome(result):
    return result["verdict"], *(reason["code"] for reason in result["reasons"][:1])


def test_each_frame_gets_the_verdict_that_it_calls_for(tmp_path, broker, scada):
    black, unrelated = np.zeros_like(GOOD.before), part(seed=2).before
    frames = [
        GOOD.after,
        black,
        GOOD.before,
        GOOD.after,
        SLIPPED.after,
        black,
        unrelated,
        GOOD.after[1:],
        black,
        GOOD.after,
    ]
    config = write_station(tmp_path, broker.port, frames=frames)
    (tmp_path / "frames" / "9.png").write_bytes(b"\x89PNG")
    with Daemon(config) as daemon:
        assert scada.status()["source"] == "replay"
        assert outcome(scada.inspect()) == ("INVALID", "no_reference")
        assert "Check the laser" in scada.command("reference")["error"]
        assert scada.command("reference")["ok"]
        assert '"replace": true' in scada.command("reference")["error"]
        assert not scada.command("explode")["ok"]
        results = [scada.inspect(part_id=f"A-{number}") for number in range(7)]
        assert [outcome(result) for result in results] == [
            ("PASS",),
            ("FAIL", "displacement_limit"),
            ("INVALID", "failed_cells"),
            ("INVALID", "failed_cells"),
            ("INVALID", "reference_mismatch"),
            ("INVALID", "camera_fault"),
            ("PASS",),
        ]
        assert [(result["id"], result["part_id"]) for result in results] == [
            (n + 2, f"A-{n}") for n in range(7)
        ]
        assert results[2]["displacement"]["dx"] == [None] * 36
        assert results[0]["roughness"] is results[5]["displacement"] is None
        assert daemon.stop() == 0
        scada.status(online=False)
    kept = {path.name for path in tmp_path.glob("data/images/0/*")}
    assert kept == {f"{number}-speckle.tif" for number in (1, 3, 4, 5, 6)}


def test_real_images_are_measured_to_their_truth(tmp_path, shared, broker, scada):
    clean, paper = shared / "data/displacement/clean", shared / "data/roughness/paper"
    cameras = {
        "speckle": {"type": "replay", "path": str(clean)},
        "microscope": {"type": "replay", "path": str(paper)},
    }
    recipe = {"name": "real", "displacement": {"limits": {"max_px": 0.78}}, "roughness": {"judge": False}}
    with Daemon(write_station(tmp_path, broker.port, recipe=recipe, cameras=cameras)):
        scada.status()
        assert scada.command("reference")["ok"]
        for row in list(csv.DictReader((clean / "truth.csv").read_text().splitlines()))[1:]:
            result, shift = scada.inspect(), (float(row["dx_px"]), float(row["dy_px"]))
            field = np.array([result["displacement"]["dx"], result["displacement"]["dy"]], float).T
            assert np.sqrt(np.mean(np.sum((field - shift) ** 2, axis=1))) < 0.02
            assert result["verdict"] == ("PASS" if np.hypot(*shift) < 0.78 else "FAIL")
            assert set(result["models"]) == {"overlap", "roughness"}
        assert any(result["roughness"]["ra_um"] for result in scada.seen("result"))


def test_per_part_references_and_request_ids_survive_a_kill(tmp_path, broker, scada):
    other = part(Defect.SLIP, seed=2)
    config = write_station(
        tmp_path, broker.port, frames=[GOOD.before, other.before], displacement={"reference": "per_part"}
    )
    with Daemon(config) as daemon:
        scada.status()
        assert "part_id" in scada.command("reference")["error"]
        assert scada.command("reference", part_id="a", request_id="r1")["ok"]
        assert scada.command("reference", part_id="../b")["ok"]
        first = scada.inspect(part_id="nobody", request_id="r2")
        daemon.kill()
        scada.status(online=False)
        write_station(
            tmp_path, broker.port, frames=[other.after, GOOD.after], displacement={"reference": "per_part"}
        )
        daemon.start()
        scada.status()
        assert scada.command("reference", part_id="a", request_id="r1")["ok"]
        assert scada.command("inspect", part_id="nobody", request_id="r2")["id"] == first["id"]
        results = [first, scada.inspect(part_id="../b"), scada.inspect(part_id="a"), scada.inspect()]
        assert [result["verdict"] for result in results] == ["INVALID", "FAIL", "PASS", "INVALID"]
        assert [result["id"] for result in results] == [1, 2, 3, 4]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_part_cut_short_is_answered_as_invalid(tmp_path, broker, scada, end):
    cameras = {"speckle": {"type": "replay", "path": "frames", "delay_s": 3}}
    with Daemon(write_station(tmp_path, broker.port, frames=[GOOD.before], cameras=cameras)) as daemon:
        scada.status()
        ids = [scada.command("inspect", part_id=name)["id"] for name in "ab"]
        getattr(daemon, end)()
        if end == "kill":
            daemon.start()
        results = scada.results(2)
        assert [result["id"] for result in results] == ids
        assert (results[1]["part_id"], *outcome(results[1])) == ("b", "INVALID", "interrupted")


def test_it_inspects_with_the_broker_down_and_delivers_after_a_kill(tmp_path, broker, scada):
    config = write_station(
        tmp_path,
        broker.port,
        frames=[GOOD.before, GOOD.after],
        displacement={"first_frame_is_reference": True},
        trigger={"type": "interval", "seconds": 0.02},
    )
    broker.stop()
    with Daemon(config) as daemon:
        wait_until(lambda: "Result 50," in daemon.log)
        daemon.kill()
        broker.start()
        daemon.start()
        results = scada.results(60)[:60]
    assert [result["id"] for result in results] == list(range(1, 61))
    assert outcome(results[0]) == ("INVALID", "reference_taken")
    assert {result["verdict"] for result in results[1:50]} == {"PASS"}
    assert len({result["reference"]["id"] for result in results if result["reference"]}) == 1


def test_a_recipe_changes_between_parts_and_the_choice_outlives_a_restart(tmp_path, broker, scada):
    config = write_station(tmp_path, broker.port, frames=[GOOD.before], other_recipes={2: "box.yaml"})
    (tmp_path / "box.yaml").write_text(
        yaml.safe_dump({"name": "box", "displacement": {"limits": {"max_px": 9}}})
    )
    with Daemon(config) as daemon:
        scada.status()
        assert "carton, box" in scada.command("recipe", name="crate")["error"]
        for command, keys in [
            ("reference", {}),
            ("inspect", {}),
            ("recipe", {"name": "box"}),
            ("inspect", {}),
        ]:
            scada.send(command, **keys)
        assert [(result["recipe"]["name"], *outcome(result)) for result in scada.results(2)] == [
            ("carton", "PASS"),
            ("box", "INVALID", "no_reference"),
        ]
        second = speckleqc("run", config)
        assert (second.returncode, "Another speckleqc" in second.stderr) == (2, True)
        daemon.stop()
        scada.status(online=False)
        daemon.start()
        assert scada.status()["recipe"]["name"] == "box"


def test_a_simulated_station_says_so_and_an_unjudged_section_is_only_published(tmp_path, broker, scada):
    cameras = {"speckle": {"type": "simulated", "size_px": 200}, "microscope": {"type": "simulated"}}
    recipe = {"name": "r", "displacement": {"judge": False}, "roughness": {"limits": {"max_ra_um": 6.3}}}
    with Daemon(write_station(tmp_path, broker.port, recipe=recipe, cameras=cameras)):
        assert scada.status()["source"] == "simulated"
        results = [scada.inspect()]
        assert scada.command("reference")["ok"]
        results += [scada.inspect() for _ in range(6)]
    assert [result["verdict"] for result in results] == ["PASS"] * 6 + ["FAIL"]
    assert [bool(result["displacement"]) for result in results] == [False] + [True] * 6
    assert results[-1]["roughness"]["class"] == 3
