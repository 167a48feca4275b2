"""Most tests share one server, and each mounts a subtree of its own."""

import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("harness.mount", "mount_helpers")

from harness.mount import Mount  # noqa: E402

_numbers = itertools.count()

SERVER_CONFIG = {"tickTime": 200, "minSessionTimeout": 400, "maxSessionTimeout": 60000,
                 "extendedTypesEnabled": True, "enforceQuota": True,
                 "znode.container.checkIntervalMs": 200}


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1, SERVER_CONFIG)[1]


@pytest.fixture
def subtree():
    return f"/test{next(_numbers)}"


@pytest.fixture
def zk(server, subtree):
    """A direct client whose root is the test's subtree."""
    client = server.client()
    client.chroot = client.create(subtree)
    yield client
    client.stop()


@pytest.fixture
def mount_servers(tmp_path_factory):
    """mount_servers(connection_string, *options)."""
    with contextlib.ExitStack() as cleanup:
        yield lambda servers, *options: cleanup.enter_context(
            Mount(servers, tmp_path_factory.mktemp("mount"), *options))


@pytest.fixture
def make_mount(mount_servers, server, subtree, zk, tmp_path):
    """make_mount(*options, via=a_proxy, user=None) mounts the test's subtree."""
    def make(*options, via=server, user=None):
        if user:
            auth_file = tmp_path / f"{user}.auth"
            auth_file.write_text(f"digest:{user}:secret\n")
            options += (f"auth_file={auth_file}",)
        return mount_servers(via.address + subtree, *options)
    return make


@pytest.fixture
def mount(make_mount):
    return make_mount()


@pytest.fixture
def other(make_mount):
    """A second mount, which stands for another host."""
    return make_mount()


@pytest.fixture
def proxy(make_proxy, server):
    return make_proxy(server.endpoint)
