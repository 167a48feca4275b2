"""flock across mounts."""

import fcntl
import os
import select
import threading
from errno import EAGAIN, EIO, ENOLCK
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN

import pytest
from kazoo.security import make_acl

from harness import wait_until
from mount_helpers import fails_with, finish, open_to_write, value


@pytest.fixture
def queue_of(server, subtree):
    """The names in a file's queue."""
    client = server.client()

    def names(name):
        path = "/.quorumfs/lock" + f"{subtree}/{name}".replace("/", "%2F")
        return client.get_children(path) if client.exists(path) else []
    return names


def test_two_mounts_count_to_a_thousand(mount, other, zk):
    zk.create("/n", b"0\n")
    script = "for i in {1..500}; do { flock 9; read -r n <&9; echo $((n + 1)) > n; } 9< n; done"
    for child in [mount.spawn(script), other.spawn(script)]:
        finish(child)
    assert value(zk, "/n") == (b"1000\n", 1000)


def test_shared_and_exclusive_and_the_fence(mount, other, zk):
    zk.create("/f", b"x")
    with open(mount / "f") as ours, open(other / "f") as theirs:
        fcntl.flock(ours, LOCK_SH)
        fcntl.flock(theirs, LOCK_SH | LOCK_NB)
        with fails_with(EAGAIN):
            fcntl.flock(theirs, LOCK_EX | LOCK_NB)
        fence = int(mount.get("f", "fence"))
        fcntl.flock(ours, LOCK_UN)
        fcntl.flock(theirs, LOCK_EX | LOCK_NB)
        assert int(other.get("f", "fence")) > fence
        with fails_with(EAGAIN):
            fcntl.flock(ours, LOCK_SH | LOCK_NB)


def test_waiters_are_served_in_order_and_may_give_up(mount, other, zk, queue_of):
    zk.create("/f", b"x")
    holder = mount.spawn("exec 9< f; flock 9; echo held; read -r")
    assert holder.stdout.readline() == "held\n"
    assert other.run("flock -w 0.2 f true").returncode == 1
    wait_until(lambda: len(queue_of("f")) == 1)
    waiters = []
    for number in range(4):
        waiters.append((other, mount)[number % 2].spawn(f"flock f sh -c 'echo {number} >> order'"))
        wait_until(lambda: len(queue_of("f")) == number + 2)
    holder.kill()
    for waiter in waiters:
        finish(waiter)
    assert zk.get("/order")[0] == b"0\n1\n2\n3\n"


def test_a_grant_commits_the_truncation(mount, zk):
    for _ in range(2):
        mount.sh("(flock 9; echo x > f) 9> f")
        assert zk.get("/f")[0] == b"x\n"
    mount.sh("(flock 9; /bin/echo y > f) 9> f")
    assert zk.get("/f")[0] == b"y\n"


def test_an_unlock_commits_first(mount, zk):
    zk.create("/f", b"old")
    with open(mount / "f", "r+b", buffering=0) as file:
        zk.set("/f", b"one")
        fcntl.flock(file, LOCK_EX)
        assert file.read() == b"one"
        file.write(b" two")
        fcntl.flock(file, LOCK_UN)
        assert zk.get("/f")[0] == b"one two"


def test_the_lock_of_a_dead_host_is_freed(make_mount, other):
    doomed = make_mount("session_timeout=1000")
    holder = doomed.spawn("exec 9> f; flock 9; echo held; read -r")
    assert holder.stdout.readline() == "held\n"
    doomed.process.kill()
    other.sh("flock f true")


def test_a_holder_that_lost_its_session_cannot_write(make_mount, other, proxy, zk):
    zk.create("/f", b"before")
    mount = make_mount("session_timeout=2000", via=proxy)
    lock = open(mount / "lock", "w")
    fcntl.flock(lock, LOCK_EX)
    pending, closing = (open_to_write(mount / "f") for _ in range(2))
    os.write(pending, b"pending")
    os.write(closing, b"closing")
    proxy.stall()
    errors = []

    def close():
        with fails_with(EIO):
            os.close(closing)
        errors.append(EIO)
    closer = threading.Thread(target=close)
    closer.start()
    poller = select.poll()
    poller.register(lock, 0)
    assert poller.poll(60000) == [(lock.fileno(), select.POLLERR)]
    other.sh("flock lock sh -c 'printf second > f'")
    proxy.cut()
    proxy.heal()
    closer.join()
    mount.wait_for_state("connected")
    for change in (lambda: (mount / "f").write_text("late"), (mount / "d").mkdir):
        with fails_with(EIO):
            change()
    lock.close()
    with fails_with(EIO):
        os.close(pending)
    assert errors and value(zk, "/f") == (b"second", 1)
    assert "lost the lock on" in mount.log() and "/lock" in mount.log()
    mount.sh("echo again > f")


def test_a_directorys_lock_excludes_kazoo(mount, zk):
    zk.create("/d")
    theirs = zk.Lock("/d", extra_lock_patterns=["-lock-"])
    with theirs:
        assert mount.run("flock -n d/.lock true").returncode == 1
        waiter = mount.spawn("flock d/.lock sh -c 'echo held; read -r _'")
        wait_until(lambda: len(zk.get_children("/d")) == 2)
    assert waiter.stdout.readline() == "held\n"
    assert not theirs.acquire(blocking=False)
    waiter.communicate("\n")
    assert theirs.acquire(timeout=60)


def test_record_locks_are_refused(mount):
    with open(mount / "f", "w") as file, fails_with(ENOLCK):
        fcntl.lockf(file, LOCK_EX)


def test_without_its_home_the_mount_writes_but_cannot_lock(make_ensemble, mount_servers):
    server = make_ensemble(1)[1]
    zk = server.client()
    zk.create("/open")
    zk.set_acls("/", [make_acl("world", "anyone", read=True)])
    mount = mount_servers(f"{server.address}/open")
    mount.sh("echo x > f")
    with open(mount / "f") as file, fails_with(ENOLCK):
        fcntl.flock(file, LOCK_EX)
