"""Lost connections, lost replies, lost sessions and a killed daemon."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from errno import EIO, ENOTCONN

import pytest

from harness import DEADLINE, wait_until
from mount_helpers import fails_with, finish, open_to_write, value

PATIENT = ("timeout=120", "session_timeout=60000")


def test_a_cut_off_mount_fails_rather_than_serve_stale_data(make_mount, proxy, zk):
    zk.create("/f", b"old")
    mount = make_mount("timeout=0.2", via=proxy)
    mount.sh("cat f; stat f")
    proxy.refuse()
    mount.wait_for_state("disconnected")
    for call in ((mount / "f").read_text, (mount / "f").stat, lambda: os.listdir(mount.path),
                 (mount / "d").mkdir, lambda: (mount / "f").write_text("lost")):
        with fails_with(ENOTCONN):
            call()
    zk.set("/f", b"new")
    proxy.heal()
    mount.wait_for_state("connected")
    assert mount.sh("ls; cat f") == "f\nnew"


def test_a_quiet_server_fails_the_open_or_the_write(make_mount, proxy, zk):
    zk.create("/f", b"old")
    mount = make_mount("timeout=0.2", "session_timeout=60000", via=proxy)
    file = open_to_write(mount / "f")
    proxy.stall()
    with fails_with(ENOTCONN):
        open_to_write(mount / "f")
    with fails_with(ENOTCONN):
        os.write(file, b"new")
    proxy.heal()
    os.close(file)
    mount.sync()
    assert value(zk, "/f") == (b"old", 0)


def test_no_quorum_fails_the_command(make_ensemble, mount_servers):
    ensemble = make_ensemble(3)
    leader = ensemble.leader()
    mount = mount_servers(leader.address, "timeout=0.2")
    mount.sh("echo old > f")
    for follower in ensemble.followers():
        follower.pause()
    assert "not connected" in mount.run("echo new > f").stderr


def start_writer(mount, proxy):
    """A shell that has written, and goes on to close once the mount is cut off."""
    writer = mount.spawn("{ echo new; echo written >&2; read -r; } > f; echo closed")
    assert writer.stderr.readline() == "written\n"
    proxy.refuse()
    mount.wait_for_state("disconnected")
    calls = mount.counters()["calls"]
    print(file=writer.stdin, flush=True)
    wait_until(lambda: "request_wait_answer" in open(f"/proc/{writer.pid}/wchan").read()
               and mount.counters()["calls"] > calls)
    return writer


def test_close_waits_beyond_the_timeout(make_mount, proxy, zk):
    mount = make_mount("timeout=0.1", "session_timeout=60000", via=proxy)
    writer = start_writer(mount, proxy)
    with fails_with(ENOTCONN):
        os.listdir(mount.path)
    assert writer.poll() is None
    proxy.heal()
    assert finish(writer) == "closed\n"
    assert value(zk, "/f") == (b"new\n", 0)


def test_a_signal_ends_the_wait_but_not_the_commit(make_mount, proxy, zk):
    mount = make_mount(*PATIENT, via=proxy)
    writer = start_writer(mount, proxy)
    writer.send_signal(signal.SIGTERM)
    assert writer.wait(DEADLINE) == -signal.SIGTERM
    assert subprocess.run(["timeout", "-s", "INT", "0.1", "ls", mount.path]).returncode == 124
    proxy.heal()
    assert mount.sh("cat f") == "new\n"


def test_an_exiting_process_waits_only_for_the_timeout(make_mount, proxy, zk):
    mount = make_mount("timeout=0.2", via=proxy)
    writer = mount.spawn("exec > f; echo new; echo written >&2; read -r")
    assert writer.stderr.readline() == "written\n"
    proxy.refuse()
    writer.communicate("\n", timeout=DEADLINE)
    assert "its commit goes on" in mount.log()
    proxy.heal()
    wait_until(lambda: zk.exists("/f"))


def test_a_commit_is_made_in_the_next_session(make_mount, proxy, zk):
    mount = make_mount("session_timeout=1000", via=proxy)
    mount.sh("touch alive; setfattr -n user.zk.ephemeral -v 1 alive")
    session = mount.get("", "session")
    writer = start_writer(mount, proxy)
    wait_until(lambda: not zk.exists("/alive"))
    proxy.heal()
    finish(writer)
    assert mount.sh("ls; cat f") == "f\nnew\n"
    assert mount.get("", "session") != session


def lose_the_reply(mount, proxy, change, applied, before_healing=lambda: None):
    # With these known, the change itself is the next request.
    (mount / "f").read_bytes()
    (mount / "warm").mkdir()
    (mount / "warm").rmdir()
    mount.get("", "aversion")
    proxy.stall(requests=False)
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(change)
        try:
            wait_until(applied)
            proxy.refuse()
            before_healing()
        finally:
            proxy.heal()
        return outcome.result()


def test_a_change_whose_reply_is_lost_applies_once(make_mount, proxy, zk):
    mount = make_mount(*PATIENT, via=proxy)
    mount.sh("echo a > f; mkdir q; setfattr -n user.zk.create_mode -v sequential q")
    file = open_to_write(mount / "f", os.O_APPEND)
    os.write(file, b"b")
    lose_the_reply(mount, proxy, lambda: os.close(file), lambda: zk.exists("/f").version == 1)
    lose_the_reply(mount, proxy, lambda: mount.set("f", "cas", "1:c"),
                   lambda: zk.exists("/f").version == 2)
    assert value(zk, "/f") == (b"c", 2)

    with open(mount / "q/n-", "wb", buffering=0) as item:
        item.write(b"x")
        name = lose_the_reply(mount, proxy, lambda: os.getxattr(item.fileno(), "user.zk.name"),
                              lambda: zk.get_children("/q"),
                              lambda: zk.create("/q/n-", b"x", sequence=True))
    assert name == b"n-0000000000" and len(zk.get_children("/q")) == 2
    lose_the_reply(mount, proxy, (mount / "f").unlink, lambda: not zk.exists("/f"),
                   lambda: zk.create("/f", b"theirs"))
    assert (mount / "f").read_text() == "theirs"
    assert mount.counters()["resent_commits"] == 4


@pytest.mark.parametrize("flags", [os.O_APPEND, os.O_TRUNC], ids=["append", "overwrite"])
def test_an_outcome_that_expired_with_the_session(make_mount, proxy, zk, flags):
    mount = make_mount("session_timeout=3000", via=proxy)
    mount.sh("touch f alive; setfattr -n user.zk.ephemeral -v 1 alive")
    file = open_to_write(mount / "f", flags)
    os.write(file, b"x")

    def close():
        lose_the_reply(mount, proxy, lambda: os.close(file), lambda: zk.exists("/f").version == 2,
                       lambda: wait_until(lambda: not zk.exists("/alive")))
    if flags == os.O_APPEND:  # Another host might have appended the same.
        with fails_with(EIO):
            close()
    else:
        close()
    assert value(zk, "/f") == (b"x", 2)


def test_a_killed_daemon_leaves_no_process_stuck(mount, zk):
    zk.create("/f", b"x")
    waiters = [mount.spawn(script) for script in (
        "exec 9< f; flock 9; echo; flock f true", "echo; cat .events > /dev/null",
        "echo; while echo x > g; do :; done; false",
        "echo; while mkdir d; do rmdir d; done; false")]
    for waiter in waiters:
        waiter.stdout.readline()
    for _ in range(500):
        zk.set_async("/f", b"x")
    wait_until(lambda: mount.counters()["replayed_events"] > 10)
    mount.process.kill()
    assert all(waiter.wait(DEADLINE) != 0 for waiter in waiters)
    wait_until(lambda: not mount.processes())
