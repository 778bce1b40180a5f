from pathlib import Path

import pytest
from hypothesis import settings
from support.broker import Broker

from speckleqc.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real images and outside scenes, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder with real images")
    return folder


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker", persistent=True) as broker:
        yield broker


@pytest.fixture
def scada(broker):
    return broker.listen()


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its output, or for another status than 0 its complaint."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            found = main([str(each) for each in arguments])
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, out + err
        return err if status else out

    return run
