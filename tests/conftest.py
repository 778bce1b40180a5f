import gc
import logging
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from support.broker import Broker

from speckleqc.cli import main
from speckleqc.tracker import warm_up

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--expected-skips", metavar="REGEX", help="fail a skipped test unless its reason matches REGEX"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Compile the kernels once while the workers collect, or every worker would compile them."""
    if session.config.pluginmanager.has_plugin("dsession"):
        warm_up()
    gc.freeze()  # or each full collection walks all that has been imported


def pytest_collection_modifyitems(config, items):
    """The files with few tests are the slow ones. They start first, so that all workers end together."""
    if hasattr(config, "workerinput"):
        counts = Counter(item.path for item in items)
        items.sort(key=lambda item: (counts[item.path], item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return failed_if_unexpected((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return failed_if_unexpected((yield), collector.config)


def failed_if_unexpected(report, config):
    expected = config.getoption("--expected-skips")
    if expected and report.skipped and not hasattr(report, "wasxfail"):
        _file, _line, reason = report.longrepr
        if not re.search(expected, reason):
            report.outcome, report.longrepr = "failed", f"This test must not be skipped here. {reason}"
    return report


@pytest.fixture(autouse=True)
def own_log_levels():
    """A command sets log levels for its whole process. The next test must not inherit them."""
    yield
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("speckleqc"):
            logging.getLogger(name).setLevel(logging.NOTSET)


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
