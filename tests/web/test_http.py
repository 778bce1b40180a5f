"""What the page answers to plain requests."""

import io
import json
import shutil
import socket
from pathlib import Path

import PIL.Image
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.broker import free_port, wait_until
from support.fake_cameras import FakeFlir, environment
from support.page import served_line
from support.series import frames
from support.station import part, speckleqc, write_station


def metrics(line):
    families = text_string_to_metric_families(line.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_line_from_its_first_part_to_a_lost_camera_and_broker(tmp_path):
    good, bad = part(), part(None, seed=2)
    flir = FakeFlir(tmp_path / "flir", good.before)
    cameras = {"speckle": {"type": "spinnaker", "timeout_s": 5}}
    trigger = {"type": "mqtt", "max_wait_s": 30}
    with served_line(tmp_path, environment(flir), cameras=cameras, trigger=trigger, displacement={}) as line:
        for path in ("/", "/rejects", "/trends", "/report", "/search?part_id=x", "/healthz"):
            assert line.get(path).status == 200
        assert ("speckleqc_last_displacement_px",) not in metrics(line)

        line.scada.command("reference")
        for image in (bad.after, good.after, good.after):
            flir.show(image)
            result = line.scada.inspect()
        wait_until(lambda: metrics(line)["speckleqc_inspection_seconds_count",] == 3)
        found = metrics(line)
        assert [found["speckleqc_results_total", each] for each in ("PASS", "FAIL", "INVALID")] == [2, 0, 1]
        assert found["speckleqc_last_displacement_px",] == result["displacement"]["max_px"]
        assert found["speckleqc_figure_value", "max", "px"] == result["figures"][0]["value"]
        wait_until(lambda: line.get("/live/recent").text.count("66.6%") == 3)
        assert "banner PASS" in line.get("/live/now").text
        assert not line.painters()

        line.broker.stop()
        wait_until(lambda: "down, 0 waiting" in line.get("/live/now").text)
        health = line.get("/healthz")
        assert (health.status, json.loads(health.text)["alarms"][0]["code"]) == (200, "broker")

        flir.unplug()
        wait_until(lambda: line.get("/healthz").status == 503)
        wait_until(lambda: "Speckle camera <b>down</b>" in line.get("/live/now").text)
        assert "banner STALE" in line.get("/live/now").text
        assert metrics(line)["speckleqc_ready",] == 0
        assert metrics(line)["speckleqc_alarm", "speckle_camera"] == 1
        flir.plug()
        wait_until(lambda: line.get("/healthz").status == 200)

        assert line.get("/results/3/arrows.jpg").status == 200
        [painter] = line.painters()
        assert line.daemon.stop() == 0
        assert gone(painter)
        assert "Traceback" not in line.daemon.log


def test_a_result_is_served_as_it_was_published(line):
    result = line.inspect("J-3")
    assert json.loads(line.get(f"/results/{result['id']}.json").text) == result


def test_a_pass_with_no_kept_images_still_has_its_maps(line):
    line.inspect("K-0")
    passed = line.inspect("K-1")["id"]
    line.inspect("K-2")
    assert "holds no camera image" in line.get(f"/results/{passed}").text
    assert PIL.Image.open(io.BytesIO(line.get(f"/results/{passed}/arrows.jpg").body)).format == "JPEG"
    assert line.get(f"/results/{passed}/speckle.jpg").status == 404


def test_a_damaged_image_spoils_only_its_own_picture(line):
    failed = line.inspect("D-3")["id"]
    line.inspect("D-1")
    line.inspect("D-2")
    for role in (f"0/{failed}-speckle", f"references/{line.scada.result(failed)['reference']['id']}"):
        (line.daemon.config.parent / "data/images" / f"{role}.tif").write_bytes(b"torn")
    answer = line.get(f"/results/{failed}/speckle.jpg")
    assert (answer.status, "damaged" in answer.text) == (503, True)
    assert line.get(f"/results/{failed}/arrows.jpg").status == 200


def test_a_search_forgives_spaces_around_the_id(line):
    result = line.inspect("F-1")
    assert f'/results/{result["id"]}"' in line.get("/search?part_id=+F-1%09").text
    assert "No stored result" in line.get("/search?part_id=%25").text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/results/999999", 404),
        (f"/results/{10**30}", 404),
        ("/results/1/..%2F..%2Fstation.db.jpg", 404),
        ("/static/../app.py", 404),
        ("/static/%2e%2e/app.py", 404),
        ("/trends.json?zoom=x", 400),
        (f"/trends.json?last_id={10**30}&figure=%00", 200),
        ("/trends?tag=lot", 400),
        ("/report.html?since=0001-01-01", 400),
        ("/report.html?tag=lot=none", 400),
        (f"/search?part_id={'9' * 19}", 200),
        ("/trends?parts=many", 200),
        (f"/rejects?last_id={10**30}&verdict=x", 200),
        ("/rejects?last_id=-5&_anchor=x&endpoint=y", 200),
        ("/search?part_id=%00%ff%ed%a0%80", 200),
        ("/search", 200),
    ],
)
def test_odd_addresses_get_a_plain_answer(line, path, status):
    answer = line.get(path)
    assert answer.status == status
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_nothing_can_be_written(line, method):
    assert line.get("/results/1", method).status == 405


def test_it_listens_on_loopback_and_answers_only_to_its_own_names(line):
    sockets = psutil.Process(line.daemon.process.pid).net_connections()
    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", line.port)]
    for name in ("localhost", f"LOCALHOST:{line.port}", "[::1]:9000"):
        assert line.get("/", Host=name).status == 200
    for name in ("rebound.example", "localhost.example:80", "[", "rebound.example@localhost"):
        answer = line.get("/", Host=name)
        assert (answer.status, "line-1" in answer.text) == (400, False), name


def test_the_painter_yields_is_replaced_and_dies_with_the_daemon(line):
    failed = line.inspect("P-3")["id"]
    assert line.get(f"/results/{failed}/strain.jpg").status == 200
    [painter] = line.painters()
    assert painter.nice() == min(psutil.Process(line.daemon.process.pid).nice() + 10, 19)  # 19 is the last
    painter.kill()
    wait_until(lambda: not painter.is_running())
    assert line.get(f"/results/{failed}/strain.jpg").status == 200
    assert not line.painters()  # that picture was at hand
    assert line.get(f"/results/{failed}/failed.jpg").status == 200
    [painter] = line.painters()
    line.daemon.kill()
    wait_until(lambda: gone(painter))
    line.daemon.start()


def test_a_reload_moves_the_page_to_its_new_port(tmp_path):
    with served_line(tmp_path) as line:
        old_port, line.port = line.port, free_port()
        config = line.daemon.config
        config.write_text(config.read_text().replace(f"port: {old_port}", f"port: {line.port}"))
        line.daemon.reload()
        wait_until(lambda: "Reloaded" in line.daemon.log)
        assert line.get("/healthz").status == 200
        socket.create_server(("127.0.0.1", old_port)).close()


def test_a_port_in_use_is_named_with_its_cure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = speckleqc("run", write_station(tmp_path, frames=[part().before], web={"port": port}))
    assert run.returncode == 2
    assert f"127.0.0.1:{port}: Address already in use. Set web.port" in run.stderr


def test_results_of_the_first_release_are_shown_and_exported(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/version-1/data", tmp_path / "data")
    with served_line(tmp_path, storage={"max_age_days": 1e6}) as line:
        assert "max 2 px" in line.get("/results/2").text and "limit 2 px" in line.get("/rejects").text
        assert line.get("/results/2/arrows.jpg").status == 200
        chart = json.loads(line.get("/trends.json").text)[0]
        assert (chart["title"], chart["limits"], chart["beyond"]) == ("max (px)", "max 2 px", 1)
    rows = speckleqc("export", line.daemon.config, "--csv", "-").stdout.splitlines()
    assert rows[0].endswith("reference_id,source") and ",FAIL,displacement_limit" in rows[2]


def test_a_parts_page_says_how_often_its_reference_was_carried(tmp_path):
    recipe = {"reference": "incremental", "limits": {"max_px": 50}}
    cameras = {"speckle": {"type": "replay", "path": "frames"}}
    with served_line(tmp_path, cameras=cameras, frames=frames()[:7], displacement=recipe) as line:
        assert line.scada.command("reference")["ok"]
        *_, last = (line.scada.inspect() for _ in range(6))
        assert f", carry {last['carried']['carries']}<" in line.get(f"/results/{last['id']}").text
