"""inotify and the .events stream."""

import ctypes
import json
import os
import select
import struct

import pytest

from harness import DEADLINE, wait_until

NAMES = {0x2: "MODIFY", 0x8: "CLOSE_WRITE", 0x100: "CREATE", 0x200: "DELETE", 0x400: "DELETE_SELF"}
ISDIR = 0x40000000


class Watcher:
    """inotify, as strings such as "CREATE d/"."""

    def __init__(self, path):
        libc = ctypes.CDLL(None)
        self._file = libc.inotify_init1(os.O_CLOEXEC)
        assert libc.inotify_add_watch(self._file, bytes(path), sum(NAMES)) > 0
        self._events = []

    def take(self, count):
        while len(self._events) < count:
            assert select.select([self._file], [], [], DEADLINE)[0], self._events
            data = os.read(self._file, 65536)
            while data:
                _, mask, _, size = struct.unpack_from("iIII", data)
                name = data[16:16 + size].rstrip(b"\0").decode() + ("/" if mask & ISDIR else "")
                if mask & ~ISDIR in NAMES:
                    self._events.append(f"{NAMES[mask & ~ISDIR]} {name}".strip())
                data = data[16 + size:]
        taken, self._events = self._events[:count], self._events[count:]
        return taken

    def expect(self, *events):
        assert self.take(len(events)) == list(events)

    def close(self):
        os.close(self._file)


@pytest.fixture
def watch():
    watchers = []
    yield lambda path: watchers.append(Watcher(path)) or watchers[-1]
    for watcher in watchers:
        watcher.close()


def written(name=""):
    return f"MODIFY {name}".strip(), f"CLOSE_WRITE {name}".strip()


def test_remote_changes_raise_events_in_order(make_mount, zk, watch):
    zk.create("/d/old-directory", makepath=True)  # First, or its event could still be on its way.
    mount, other = make_mount(), make_mount()
    watcher = watch(mount / "d")
    zk.create("/d/f", b"1")
    watcher.expect("CREATE f", *written("f"))
    for _ in range(200):
        zk.set_async("/d/f", b"2")
    zk.create("/d/sub")
    watcher.expect(*written("f") * 200, "CREATE sub/")
    other.sh("touch d/empty")
    watcher.expect("CREATE empty", *written("empty"))
    other.sh("echo x > d/.data; rm d/f; rmdir d/old-directory")
    watcher.expect(*written(".data"), "DELETE f", "DELETE old-directory/")
    zk.delete("/d/sub")
    zk.delete("/d/empty")
    zk.delete("/d")
    watcher.expect("DELETE sub/", "DELETE empty", "DELETE_SELF")


def test_a_watch_on_a_file_needs_no_rearming(make_mount, zk, watch):
    zk.create("/f", b"0")
    mount = make_mount("ro")
    watcher = watch(mount / "f")
    for number in range(1, 50):
        zk.set("/f", b"%d" % number)
        watcher.expect(*written())
        assert (mount / "f").read_text() == str(number)
    zk.delete("/f")
    watcher.expect("DELETE_SELF")


def test_local_changes_are_told_once(mount, zk, watch):
    mount.sh("mkdir q; setfattr -n user.zk.create_mode -v sequential q")
    watcher, queue = watch(mount.path), watch(mount / "q")
    mount.sh("echo x > f; mkdir d; setfattr -n user.zk.cas -v 0:y f")
    watcher.expect("CREATE f", *written("f"), "CREATE d/", *written("f"))
    mount.sh("rm f; echo x > q/n-")
    zk.create("/end")
    watcher.expect("DELETE f", "CREATE end/")
    assert [event for event in queue.take(6) if event.endswith("0")] == [
        "CREATE n-0000000000", *written("n-0000000000")]


def test_a_new_type_is_a_deletion_and_a_creation(mount, zk, watch):
    zk.create("/n")
    watcher = watch(mount.path)
    zk.create("/start")
    while watcher.take(1) != ["CREATE start/"]:
        pass
    zk.set("/n", b"x")
    watcher.expect("DELETE n/", "CREATE n", *written("n"))
    zk.create("/n/child")
    watcher.expect("DELETE n", "CREATE n/")


@pytest.mark.parametrize("expire", [False, True])
def test_the_difference_is_raised_after_an_outage(make_mount, proxy, zk, watch, expire):
    for name in ("same", "changed", "deleted"):
        zk.create(f"/d/{name}", b"x", makepath=True)
    mount = make_mount("session_timeout=1000" if expire else "session_timeout=30000", via=proxy)
    mount.sh("touch alive; setfattr -n user.zk.ephemeral -v 1 alive")
    watcher = watch(mount / "d")
    proxy.refuse()
    zk.set("/d/changed", b"y")
    zk.delete("/d/deleted")
    zk.create("/d/created", b"x")
    wait_until(lambda: not expire or not zk.exists("/alive"))
    proxy.heal()
    assert sorted(watcher.take(6)) == sorted(
        ["DELETE deleted", "CREATE created", *written("created"), *written("changed")])
    zk.create("/d/end")
    watcher.expect("CREATE end/")


def test_node_sees_local_and_remote_values(mount, zk):
    zk.create("/f", b"0")
    node = mount.spawn("""node -e 'fs.watch(`f`, () => console.log(fs.readFileSync(`f`, `utf8`)))
                                   console.log(`ready`)'""")
    assert node.stdout.readline() == "ready\n"
    zk.set("/f", b"remote")
    assert "remote\n" in node.stdout
    mount.sh("{ printf lo; sleep 0.1; printf cal; sleep 0.1; } > f")
    assert "local\n" in node.stdout


def test_the_stream_tells_of_the_subtree_and_the_session(make_mount, proxy, zk):
    zk.create("/d")
    mount = make_mount(via=proxy)
    with open(mount / "d/.events") as stream:
        def take(count):
            return [tuple(json.loads(stream.readline()).values()) for _ in range(count)]
        zk.create("/elsewhere")
        zk.create('/d/a/"b"', makepath=True)
        mount.sh("echo x > d/f; echo y > d/f; rm d/f")
        assert take(5) == [("created", "/d/a"), ("created", '/d/a/"b"'), ("created", "/d/f"),
                           ("changed", "/d/f"), ("deleted", "/d/f")]
        proxy.refuse()
        assert take(1) == [("session", "disconnected")]
        zk.delete('/d/a/"b"')
        proxy.heal()
        assert take(2) == [("session", "connected"), ("deleted", '/d/a/"b"')]
    assert os.listdir(mount / "d") == ["a"]


def test_a_slow_reader_is_told_of_the_gap(mount, zk):
    name = "/" + "n" * 20000
    zk.create(name, b"x")
    with open(mount / ".events") as stream:
        for _ in range(100):
            zk.set(name, b"x")
        mount.sync()
        assert '{"type":"overflow"}\n' in stream
        zk.create("/after")
        assert json.loads(stream.readline()) == {"type": "created", "path": "/after"}


def test_a_signal_ends_a_read_of_the_stream(mount):
    assert mount.run("timeout -s INT 0.2 cat .events").returncode == 124
