import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from support.broker import Broker

from speckleqc.publish import feed, link

EXAMPLE = Path(__file__).parents[2] / "deploy/mosquitto"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(link, "RECONNECT_S", (0.02, 0.03))
    monkeypatch.setattr(link, "STATUS_CHECK_S", 0.05)
    monkeypatch.setattr(feed, "RETRY_S", 0.05)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder with a plant's authority, what it signed, a stranger's certificate, and passwords."""
    if not shutil.which("openssl") or not shutil.which("mosquitto_passwd"):
        pytest.skip("openssl or Mosquitto is not installed")
    folder = tmp_path_factory.mktemp("keys")

    def run(command):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    signed = "-CA plant-ca.crt -CAkey plant-ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, signing in {"plant-ca": "", "stranger": "", "broker": signed, "line-1": signed}.items():
        run(f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {signing}")
    run("openssl pkey -in line-1.key -aes128 -passout pass:phrase -out locked.key")
    (folder / "speckleqc.passwords").touch()
    for user in ("line-1", "scada", "dashboard"):
        run(f"mosquitto_passwd -b speckleqc.passwords {user} secret-of-{user}")
    (folder / "password").write_text("secret-of-line-1\n")
    return folder


@pytest.fixture
def secure_broker(tmp_path, keys):
    """The shipped example, on loopback. `log_in(user)` gives a listener."""
    config = (EXAMPLE / "speckleqc.conf").read_text().replace("listener 8883\n", "")
    config = config.replace("/etc/mosquitto/speckleqc.acl", str(EXAMPLE / "speckleqc.acl"))
    for folder in ("/etc/mosquitto/certs", "/etc/mosquitto/ca_certificates", "/etc/mosquitto"):
        config = config.replace(folder, str(keys))
    with Broker(tmp_path / "broker", config, persistent=True) as running:
        tls = ssl.create_default_context(cafile=keys / "plant-ca.crt")
        running.log_in = lambda user: running.listen(login=(user, f"secret-of-{user}"), tls=tls)
        yield running


@pytest.fixture
def login(keys):
    """The `mqtt` keys that let line-1 into the secure broker."""
    return {"username": "line-1", "password_file": f"{keys}/password", "ca_file": f"{keys}/plant-ca.crt"}
