"""Fixtures that every system test may use."""

import contextlib
import logging
import shutil

import pytest

from harness import QUORUMD, ZOOKEEPER, Ensemble, Proxy
from harness.network import Network

LOG_LINES_SHOWN = 60

_live_ensembles = []


def pytest_addoption(parser):
    parser.addoption("--server", choices=(QUORUMD, ZOOKEEPER), default=QUORUMD,
                     help="the server of the tests that do not name one")
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as failed")


def pytest_configure():
    # It warns of every reconnection, and these tests cause thousands.
    logging.getLogger("kazoo").setLevel(logging.ERROR)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr}"
    if report.failed:
        for ensemble in _live_ensembles:
            for member in ensemble:
                tail = "\n".join(member.log().splitlines()[-LOG_LINES_SHOWN:])
                report.sections.append((str(member.log_path), tail))


@pytest.fixture(scope="session")
def server_kind(request):
    return request.config.getoption("--server")


def _ensemble_factory(server_kind, tmp_path_factory):
    def forget(ensemble):
        _live_ensembles.remove(ensemble)
        # Logs stay for reading, but preallocated data files would soon fill the disk.
        for member in ensemble:
            shutil.rmtree(member.data_dir, ignore_errors=True)

    with contextlib.ExitStack() as cleanup:
        def make(size=3, config=None, *, start=True, server=server_kind, **options):
            ensemble = Ensemble(tmp_path_factory.mktemp(server), size, server, config, **options)
            _live_ensembles.append(ensemble)
            cleanup.callback(forget, ensemble)
            cleanup.enter_context(ensemble)
            return ensemble.start() if start else ensemble
        yield make


@pytest.fixture
def make_ensemble(server_kind, tmp_path_factory):
    """make_ensemble(size=3, config=None, start=True, server=..., observers=0, host=...)."""
    yield from _ensemble_factory(server_kind, tmp_path_factory)


@pytest.fixture(scope="module")
def make_module_ensemble(server_kind, tmp_path_factory):
    """As make_ensemble, for a fixture that a module's tests share."""
    yield from _ensemble_factory(server_kind, tmp_path_factory)


@pytest.fixture
def ensemble(make_ensemble):
    """Three fresh members, serving."""
    return make_ensemble(3)


@pytest.fixture
def standalone(make_ensemble):
    """One fresh server, as a Member."""
    return make_ensemble(1)[1]


@pytest.fixture
def make_proxy():
    """make_proxy(member.endpoint)."""
    with contextlib.ExitStack() as cleanup:
        yield lambda target: cleanup.enter_context(Proxy(target))


@pytest.fixture
def network():
    """Namespaces for `network.place(ensemble)`. Name it before make_ensemble, to outlive it."""
    with Network() as network:
        yield network
