"""The gate as another machine meets it. Flask's test client gives the requests their addresses."""

import pytest
from support.visitor import PASSWORD, add_users

from speckleqc.health import Health
from speckleqc.settings.station import Station
from speckleqc.web.access.gate import Gate
from speckleqc.web.app import make_app

TABLET = {"base_url": "http://line-1:8080", "environ_base": {"REMOTE_ADDR": "192.0.2.7"}}


def client_of(folder, **web):
    station = Station.model_validate(
        {"station": "line-1", "data_dir": folder / "data", "recipe": "none", "cameras": {}, "web": web}
    )
    app = make_app(station, [Gate(station, Health())], None)
    app.url_build_error_handlers.append(lambda *_: "/")  # the other pages are not there
    return app.test_client()


def test_with_no_user_there_is_no_login(tmp_path):
    answer = client_of(tmp_path).get("/login")
    assert answer.status_code == 403
    assert "speckleqc user add" in answer.text
    assert "Log in" not in answer.text


@pytest.mark.parametrize("base_url", ["http://line-1:8080", "http://localhost:8080"])
def test_no_password_is_asked_for_in_clear(tmp_path, base_url):
    add_users(tmp_path, eve="engineer")
    client, tablet = client_of(tmp_path), TABLET | {"base_url": base_url}
    answer = client.get("/login", **tablet)
    assert answer.status_code == 403
    assert "web.https_port" in answer.text
    assert 'type="password"' not in answer.text
    assert client.post("/login", data={"name": "eve", "password": PASSWORD}, **tablet).status_code == 400


def test_a_tablet_is_sent_to_https(tmp_path):
    add_users(tmp_path, eve="engineer")
    answer = client_of(tmp_path, https_port=8443).get("/login?then=setup", **TABLET)
    assert answer.location == "https://line-1:8443/login?then=setup"
