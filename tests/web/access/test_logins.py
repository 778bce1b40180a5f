"""Logins and the operator's actions, over HTTP to a real daemon."""

import io
import socket
import ssl

import pytest
from support.broker import free_port, wait_until
from support.page import served_line
from support.visitor import PASSWORD, Visitor, add_users, events

OPERATOR_ACTIONS = [
    f"/actions/{name}" for name in ("trigger", "reference", "recipe", "lot", "baseline", "decision/1")
]
ENGINEER_ACTIONS = [
    *(f"/setup/{name}" for name in ("begin", "end", "touch", "calibrate", "chessboard")),
    *(f"/setup/cameras/speckle/{name}" for name in ("try", "save")),
    *(
        f"/setup/recipes/1/{name}"
        for name in ("edit", "outline", "reference", "good", "discard", "propose", "review", "save")
    ),
]
ENGINEER_VIEWS = ["state", "recipes/1", "cameras/speckle/frame.jpg", "cameras/speckle/quality"]


@pytest.fixture(scope="module")
def https_port():
    return free_port()


@pytest.fixture(scope="module")
def staffed(tmp_path_factory, https_port):
    folder = tmp_path_factory.mktemp("staffed")
    add_users(folder, eve="engineer", otto="operator", gus="operator")
    (folder / "lid.yaml").write_text("name: lid\ndisplacement: {limits: {max_px: 1}}")
    with served_line(folder, web={"https_port": https_port}, other_recipes={2: "lid.yaml"}) as line:
        line.inspect("A-3")
        wait_until(lambda: len(events(line, "user")) == 3)
        yield line


def test_no_action_works_without_the_role_or_from_another_site(staffed):
    nobody, operator, engineer = (Visitor(staffed.port, name) for name in (None, "otto", "eve"))
    nobody.get("/login")
    before = events(staffed), staffed.get("/results/1.json").body
    for path in (*OPERATOR_ACTIONS, *ENGINEER_ACTIONS):
        assert nobody.post(path).status == 401
        assert engineer.post(path, Origin="http://other.example").status == 403
        assert engineer.post(path, Origin="null").status == 403
        assert engineer.post(path, **{"X-CSRF-Token": operator.token}).status == 400
        assert engineer.get(path).status == 405
    assert {operator.post(path).status for path in ENGINEER_ACTIONS} == {403}
    for path in ENGINEER_VIEWS:
        assert (nobody.get(f"/setup/{path}").status, operator.get(f"/setup/{path}").status) == (401, 403)
    assert nobody.get("/setup").headers["Location"].startswith("/login")
    assert "Only an engineer" in operator.get("/setup").text
    assert "/actions/" not in nobody.get("/").text + nobody.get("/results/1").text
    assert (events(staffed), staffed.get("/results/1.json").body) == before


def test_each_action_is_on_record_with_its_user(staffed):
    otto = Visitor(staffed.port, " Otto ")
    assert "The lot is now &lt;L1&gt;" in otto.act("lot", lot="<L1>")
    assert "The recipe is now lid" in otto.act("recipe", name="lid")
    assert "The reference is taken" in otto.act("reference")
    assert "Replace the old one&#39; to replace" in otto.act("reference")
    assert "The reference is taken" in otto.act("reference", replace="on", new_area="on")
    assert "too long" in otto.act("trigger", part_id="x" * 201)
    assert "Triggered as result 2" in otto.act("trigger", part_id="B-1")
    result = staffed.scada.result(2)
    assert (result["part_id"], result["tags"], result["recipe"]["name"]) == ("B-1", {"lot": "<L1>"}, "lid")
    assert "new baseline" in otto.act("baseline")
    own = [event for event in events(staffed) if (event.interface, event.user) == ("page", "otto")]
    assert {event.kind for event in own} == {"login", "tags", "recipe", "reference", "trigger", "baseline"}
    assert any("now expects a part" in event.message for event in own)


def test_a_decision_leaves_the_verdict_alone(staffed):
    otto, stored = Visitor(staffed.port, "otto"), staffed.get("/results/1.json").body
    assert "Use as it is</b>, by <bdi>otto" in otto.act("decision/1", decision="use", note="<i>")
    assert "&lt;i&gt;" in staffed.get("/results/1").text
    assert otto.form("/actions/decision/1", decision="pass").status == 400
    assert otto.form("/actions/decision/99", decision="use").status == 404
    assert staffed.get("/results/1.json").body == stored


def test_wrong_passwords_soon_lock_a_name(staffed):
    visitor = Visitor(staffed.port)
    assert [visitor.log_in("gus", "wrong").status for _ in range(6)] == [401] * 5 + [429]
    assert "Wait 1 min" in visitor.log_in("GUS").text
    assert visitor.log_in("otto").status == 303
    wait_until(lambda: [event.user for event in events(staffed, "login_refused")] == ["gus"] * 5)


def test_a_session_ends_with_its_logout_or_its_user(staffed, cli, monkeypatch):
    config = staffed.daemon.config
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\r\n"))
    assert "engineer  Zoë" in cli("user", "add", config, "Zoë", "--role", "engineer")
    assert PASSWORD not in (config.parent / "data/logins/users.json").read_text()
    first, second, copy = Visitor(staffed.port, "zoë"), Visitor(staffed.port, "zoë"), Visitor(staffed.port)
    copy.cookies.load(first.cookies.output(header=""))
    assert copy.get("/setup").status == 200
    first.form("/logout")
    assert (copy.get("/setup").status, second.get("/setup").status) == (302, 200)
    wait_until(lambda: "Zoë' has a new login" in events(staffed, "user")[-1].message)
    cli("user", "remove", config, "ZOË")
    assert second.get("/setup").status == 302
    wait_until(lambda: "was removed" in events(staffed, "user")[-1].message)


@pytest.mark.parametrize("password", ["short", "aaaaaaaaaaaa", "1234567890", "x" * 300])
def test_a_poor_password_is_refused(staffed, cli, monkeypatch, password):
    monkeypatch.setattr("sys.stdin", io.StringIO(password))
    assert "Choose another" in cli("user", "add", staffed.daemon.config, "al", "--role", "operator", status=2)


def test_https_has_a_cookie_of_its_own(staffed, https_port):
    tls = ssl.create_default_context(cafile=staffed.daemon.config.parent / "data/logins/https.pem")
    tls.check_hostname = False
    with socket.create_connection(("127.0.0.1", https_port)):  # a silent client must not block it
        eve = Visitor(https_port, "eve", tls=tls)
    (cookie,) = eve.cookies.values()
    assert (cookie["secure"], cookie["httponly"], cookie["samesite"]) == (True, True, "Strict")
    assert eve.post("/setup/touch", Origin=f"https://127.0.0.1:{https_port}").status == 200
