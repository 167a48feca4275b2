"""One write is one version, and nothing is lost in silence."""

import ctypes
import os
import select
import subprocess
import sys
import threading
from errno import EDQUOT, EEXIST, EFBIG, EROFS, ESTALE
from pathlib import Path

import pytest

from harness import wait_until
from mount_helpers import fails_with, finish, open_to_write, value

WRITERS = {
    "echo": "echo one; echo two",
    "printf": r"printf 'one\ntwo\n'",
    "programs": "/bin/echo one; /bin/echo two",
    "script": "sh -c '/bin/echo one; sleep 0.05; echo two'",
    "pipe": r"printf 'one\ntwo\n' | cat",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_one_redirection_is_one_version(mount, zk, writer):
    for version in range(3):
        mount.sh(f"{{ {WRITERS[writer]}; }} > f")
        assert value(zk, "/f") == (b"one\ntwo\n", version)
    assert "committed" not in mount.log()


def test_other_ways_to_write(mount, zk, tmp_path):
    (tmp_path / "source").write_text("copied")
    zk.create("/f", b"old")
    for version, (script, data) in enumerate([
            (f"cp {tmp_path}/source f", b"copied"), ("echo tee | tee f > /dev/null", b"tee\n"),
            ("/bin/echo program > f", b"program\n"), ("truncate -s 3 f", b"pro"), (": > f", b""),
            ("node -e 'fs.writeFileSync(`f`, `node`)'", b"node")], 1):
        mount.sh(script)
        assert value(zk, "/f") == (data, version)


def test_a_descriptor_passed_to_a_child_commits_when_the_child_is_done(mount, zk):
    zk.create("/f", b"old")
    with open(mount / "f", "w") as file:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    assert value(zk, "/f") == (b"old", 0)
    child.communicate(b"new")
    assert value(zk, "/f") == (b"new", 1)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("script", [
    "echo a; echo b >> f", "echo a; echo b >> f; /bin/echo c >> f", "echo a; echo b >> f; echo c"])
def test_an_append_inside_a_redirection_ends_as_on_a_disk(mount, zk, tmp_path, script, exists):
    if exists:
        zk.create("/f", b"old")
    subprocess.run(["bash", "-c", f"{{ {script}; }} > f"], cwd=tmp_path, check=True)
    mount.sh(f"{{ {script}; }} > f")
    assert value(zk, "/f")[0] == (tmp_path / "f").read_bytes()


def test_an_append_that_would_overfill_an_open_redirection_is_refused(mount, zk):
    zk.create("/f", b"old")
    whole, tail = open_to_write(mount / "f"), open_to_write(mount / "f", os.O_APPEND)
    assert os.write(whole, b"w" * 1_000_000) == 1_000_000
    with fails_with(EFBIG):
        os.write(tail, b"t" * 100_000)
    os.close(tail)
    os.close(whole)
    assert value(zk, "/f") == (b"w" * 1_000_000, 1)


def test_nobody_sees_a_draft(mount, zk):
    zk.create("/old", b"old")
    files = [open_to_write(mount / name) for name in ("old", "new")]
    for file in files:
        os.write(file, b"partial")
        assert os.fstat(file).st_size == 7
    assert mount.sh("ls; cat old; stat -c ' %s' old; ! test -e new") == "old\nold 3\n"
    for file in files:
        os.close(file)
    assert value(zk, "/new") == (b"partial", 0)
    assert mount.sh("cat old new") == "partialpartial"


def test_an_unwritten_truncation_does_not_undo_a_later_write(mount, zk):
    for version in range(2):
        idle = open_to_write(mount / "f")
        mount.sh("echo x > f")
        os.close(idle)
        assert value(zk, "/f") == (b"x\n", version)


@pytest.mark.parametrize("script", ["{ echo x > /dev/stdout; } > f", "(echo x > f) 9> f",
                                    "{ echo x | tee /dev/stderr; } 2> f"])
def test_a_new_file_keeps_what_a_second_open_wrote(mount, zk, script):
    mount.sh(script)
    assert value(zk, "/f") == (b"x\n", 0)


def test_a_write_to_a_file_deleted_elsewhere_fails(mount, zk):
    zk.create("/log", b"old")
    with open(mount / "log", "ab", buffering=0) as file:
        zk.delete("/log")
        mount.sync()
        with fails_with(ESTALE):
            file.write(b"new")


def test_a_child_being_spawned_does_not_put_off_the_commit(mount, zk, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    # The child waits to open the FIFO while it still has all our descriptors. This is libc's own
    # call because os.posix_spawn() would stop our other threads meanwhile.
    libc = ctypes.CDLL(None)
    actions, child = ctypes.create_string_buffer(256), ctypes.c_int()
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawn_file_actions_addopen(actions, 0, bytes(gate), os.O_RDONLY, 0)
    words = (ctypes.c_char_p * 2)(b"true", None)
    spawner = threading.Thread(target=libc.posix_spawnp, daemon=True,
                               args=(ctypes.byref(child), b"true", actions, None, words, None))
    file = open_to_write(mount / "f")
    os.write(file, b"new")
    spawner.start()
    try:
        wait_until(Path(f"/proc/self/task/{spawner.native_id}/children").read_text)
        os.close(file)
        assert value(zk, "/f") == (b"new", 0)
    finally:
        gate.write_bytes(b"")
        spawner.join()
        os.waitpid(child.value, 0)


def test_fsync_commits(mount, zk):
    with open(mount / "f", "wb", buffering=0) as file:
        file.write(b"1")
        os.fsync(file)
        assert value(zk, "/f") == (b"1", 0)
    assert value(zk, "/f") == (b"1", 0)


def test_the_next_read_sees_the_write(mount):
    mount.sh('for i in {1..500}; do echo $i > f; read -r seen < f; test "$seen" = $i; done')


def test_too_much_data_keeps_the_old_value(mount, zk):
    mount.sh("head -c 1000000 /dev/zero > f")
    for script in ("head -c 2000000 /dev/zero > f", "head -c 100000 /dev/zero >> f"):
        result = mount.run(script)
        assert result.returncode != 0 and "File too large" in result.stderr
    with fails_with(EFBIG):
        os.truncate(mount / "f", 2 << 20)
    assert value(zk, "/f") == (bytes(1000000), 0)


def test_a_quota_refuses_the_write_and_not_the_close(mount, zk, server, subtree):
    zk.create("/f", b"old")
    admin = server.client()
    quota = f"/zookeeper/quota{subtree}"
    admin.create(f"{quota}/zookeeper_limits",
                 b"count=-1,bytes=-1=;byteHardLimit=100;countHardLimit=2", makepath=True)
    admin.create(f"{quota}/zookeeper_stats", b"count=0,bytes=0")
    file = open_to_write(mount / "f")
    with fails_with(EDQUOT):
        os.write(file, bytes(200))
    os.close(file)
    with fails_with(EDQUOT):
        open_to_write(mount / "new")
    assert value(zk, "/f") == (b"old", 0)
    (mount / "f").write_bytes(bytes(90))


def test_a_read_only_mount(make_mount, zk):
    zk.create("/f", b"x")
    mount = make_mount("ro")
    for change in (lambda: (mount / "f").write_text("y"), (mount / "d").mkdir, (mount / "f").unlink,
                   (mount / "new").touch, lambda: mount.set("f", "cas", "0:y"),
                   lambda: (mount / "f").chmod(0o600), lambda: (mount / "f").rename(mount / "g")):
        with fails_with(EROFS):
            change()
    assert (mount / "f").read_text() == "x"


def test_a_change_in_place_that_is_already_too_late_fails_at_the_write(mount, zk):
    mount.sh("echo old > f; exec 3<> f; echo theirs > f; ! echo mine 2> /dev/null >&3")
    assert value(zk, "/f") == (b"theirs\n", 1)


def test_a_change_in_place_needs_the_version_that_it_read(mount, zk):
    zk.create("/f", b"aaaa")
    mount.sh("printf b | dd of=f seek=1 bs=1 conv=notrunc status=none")
    assert value(zk, "/f") == (b"abaa", 1)
    events = open(mount / ".events")
    file = os.open(mount / "f", os.O_RDWR)
    os.write(file, b"c")
    zk.set("/f", b"theirs")
    with fails_with(ESTALE):
        os.close(file)
    assert value(zk, "/f") == (b"theirs", 2)
    with events:
        assert [events.readline() for _ in range(2)][1] == (
            '{"type":"commit_failed","path":"/f","error":"ESTALE"}\n')
    assert "/f is not committed" in mount.log()


def test_exclusive_creation_has_one_winner(mount, other):
    file = open_to_write(mount / "f", os.O_EXCL)
    with fails_with(EEXIST):
        open_to_write(other / "f", os.O_EXCL)
    os.close(file)


def test_two_creators_of_one_name_both_commit(mount, other, zk):
    files = [open_to_write(host / "f", os.O_APPEND) for host in (mount, other)]
    for file in files:
        os.write(file, b"x")
        os.close(file)
    assert value(zk, "/f") == (b"xx", 1)


def test_appends_from_two_mounts_lose_nothing(mount, other, zk):
    script = "for i in {1..500}; do echo $HOST$i >> log; done"
    for child in [mount.spawn(script, HOST="a"), other.spawn(script, HOST="b")]:
        finish(child)
    lines = zk.get("/log")[0].decode().split()
    assert sorted(lines) == sorted(f"{host}{i}" for host in "ab" for i in range(1, 501))


def test_one_open_reads_one_version_until_poll_has_told_of_another(mount, zk):
    zk.create("/f", b"first")
    with open(mount / "f", "rb", buffering=0) as file:
        poller = select.poll()
        poller.register(file, select.POLLPRI)
        assert file.read(2) == b"fi" and poller.poll(0) == []
        zk.set("/f", b"second")
        mount.sync()
        assert file.read() == b"rst" and os.pread(file.fileno(), 99, 0) == b"first"
        assert poller.poll(60000) == [(file.fileno(), select.POLLPRI)]
        assert os.pread(file.fileno(), 99, 0) == b"second" and poller.poll(0) == []
        writer = mount.spawn("sleep 0.1; echo third > f")
        assert poller.poll(60000) == [(file.fileno(), select.POLLPRI)]
        finish(writer)


def test_tail_follows_appends(mount, zk):
    zk.create("/log", b"1\n")
    tail = mount.spawn("tail -F -s 0.02 log")
    assert tail.stdout.readline() == "1\n"
    zk.set("/log", b"1\n2\n")
    assert tail.stdout.readline() == "2\n"


READERS = {
    "cat": "for i in {1..200}; do cat f; echo; done",
    "cp": "for i in {1..60}; do cp f copy; cat copy; echo; done",
    "python": f"{sys.executable} -c 'for i in range(1500): print(open(\"f\").read())'",
    "node": "node -e 'for (let i = 0; i < 1500; i++) console.log(fs.readFileSync(`f`, `utf8`))'",
    "node-async": "node -e '(async () => { for (let i = 0; i < 500; i++)"
                  " console.log(await fs.promises.readFile(`f`, `utf8`)) })()'",
}


@pytest.mark.parametrize("reader", READERS)
def test_a_racing_reader_gets_whole_values(mount, other, zk, reader):
    values = {"SHORT": "s" * 7, "LONG": "l" * 9000}
    zk.create("/f", values["SHORT"].encode())
    writers = [host.spawn("while :; do printf $LONG > f; printf $SHORT > f; done", **values)
               for host in (mount, other)]
    wait_until(lambda: zk.exists("/f").version > 4)
    seen = mount.sh(READERS[reader]).split("\n")[:-1]
    assert {len(line) for line in seen} == {7, 9000}
    assert set(seen) == set(values.values())
    assert [writer.poll() for writer in writers] == [None, None]


def test_reads_come_from_the_cache(mount, zk):
    zk.create("/f", b"x")
    mount.sh("cat f")
    before = mount.counters()
    mount.sh("for i in {1..100}; do read -r _ < f || test -s f; done")
    assert mount.counters()["cache_misses"] == before["cache_misses"]
    assert mount.counters()["requests"] - before["requests"] < 10
