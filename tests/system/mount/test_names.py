"""Files, directories and their names."""

import os
from errno import EEXIST, EINVAL, ENAMETOOLONG, ENOTEMPTY, EPERM, EXDEV

from harness import wait_until
from mount_helpers import fails_with, value


def kinds(directory):
    return {entry.name: "d" if entry.is_dir() else "f" for entry in os.scandir(directory)}


def test_the_type_follows_from_the_stat(mount, zk):
    zk.create("/ephemeral", ephemeral=True)
    zk.create("/never-had-data")
    zk.create("/data", b"x")
    zk.create("/emptied", b"x")
    zk.set("/emptied", b"")
    zk.create("/had-a-child", b"x")
    zk.delete(zk.create("/had-a-child/child"))
    mount.sync()
    assert kinds(mount.path) == {"ephemeral": "f", "never-had-data": "d", "data": "f",
                                 "emptied": "f", "had-a-child": "d"}


def test_everyday_commands(mount, other, zk):
    mount.sh("mkdir -p a/b; echo hello > a/b/f; touch a/empty")
    assert value(zk, "/a/b/f") == (b"hello\n", 0)
    assert value(zk, "/a/empty") == (b"", 1)
    other.sync()
    assert other.sh("ls a; cat a/b/f; stat -c %s,%F a/b/f") == "b\nempty\nhello\n6,regular file\n"
    with fails_with(ENOTEMPTY):
        os.rmdir(other / "a")
    with fails_with(EEXIST):
        os.mkdir(other / "a")
    other.sh("rm a/b/f; rmdir a/b; rm -r a")
    mount.sync()
    assert not (mount / "a").exists()
    assert zk.get_children("/") == []


def test_times_come_from_the_stat_and_the_inode_number_is_stable(mount, other, zk):
    mount.sh("echo 1 > f")
    number = (mount / "f").stat().st_ino
    stat = zk.set("/f", b"22")
    mount.sync()
    found = (mount / "f").stat()
    assert (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino) == (
        2, stat.mtime * 10**6, stat.ctime * 10**6, number)
    assert (other / "f").stat().st_ino == number


def test_a_directorys_own_data(mount, zk):
    assert mount.sh("mkdir d; cat d/.data; ls -A d") == ""
    assert mount.sh("echo own > d/.data; ls -A d; cat d/.data") == ".data\nown\n"
    assert zk.get("/d")[0] == b"own\n" and zk.get_children("/d") == []
    assert mount.sh("rm d/.data; ls -A d; cat d/.data; stat -c %F d") == "directory\n"
    mount.sh("echo 1 > d/.data; rmdir d; mkdir -p e/f; echo 1 | tee e/.data > e/f/.data; rm -r e")
    assert zk.get_children("/") == []


def test_a_file_becomes_a_directory(mount, zk):
    for number in range(50):
        (mount / f"f{number}").touch()
        mount.set(f"f{number}", "type", "directory")
        (mount / f"f{number}/child").mkdir()
    mount.sh("echo x > f; setfattr -n user.zk.type -v directory f; echo y > f/child; echo z > g")
    assert mount.sh("cat f/.data f/child") == "x\ny\n"
    zk.create("/g/child")
    wait_until((mount / "g/child").is_dir)


def test_no_znode_is_unreachable(mount, zk):
    names = [".data", ".data%", ".lock", ".events", "100%", "é" * 200, "n" * 300, "n" * 301,
             "n" * 200 + "%%" + "0" * 32]
    for name in names:
        zk.create(f"/{name}", name.encode())
    mount.sync()
    shown = os.listdir(mount.path)
    assert {".data%", ".data%%", ".lock%", ".events%", "100%"} < set(shown)
    assert sorted((mount / name).read_text() for name in shown) == sorted(names)
    assert sorted(mount.get(name, "name") for name in shown) == sorted(names)
    mount.sh("find . -mindepth 1 -delete")
    assert zk.get_children("/") == []


def test_the_mounts_own_node_is_hidden_at_the_real_root(mount_servers, server, zk, subtree):
    top = mount_servers(server.address)
    top.sh(f"echo x > .{subtree}/f")
    assert not any(name.startswith(".quorumfs") for name in os.listdir(top.path))
    assert not (top / ".quorumfs").exists()
    assert any(name.startswith("receipt-") for name in os.listdir(top / ".quorumfs%"))


def test_what_cannot_be_stored_is_refused(mount):
    for name in ("tab\t", "\U0001F600", "\udcff"):
        with fails_with(EINVAL):
            (mount / name).write_text("x")
    with fails_with(ENAMETOOLONG):
        os.mkdir(mount / ("n" * 256))
    mount.sh("touch f; mkdir d")
    for make in (lambda p: os.symlink("f", p), lambda p: os.link(mount / "f", p), os.mkfifo):
        with fails_with(EPERM):
            make(mount / "new")
    with fails_with(EXDEV):
        os.rename(mount / "d", mount / "e")


def test_rename_is_one_transaction(mount, zk):
    mount.sh("echo 1 > a; echo 2 > b; touch empty; mkdir d; mv empty d/; mv a c")
    assert zk.exists("/c").czxid == zk.exists("/").pzxid
    assert kinds(mount / "d") == {"empty": "f"}
    born = zk.exists("/b").czxid
    mount.sh("mv c b")
    assert value(zk, "/b") == (b"1\n", 1) and zk.exists("/b").czxid == born
    assert mount.sh("ls; cat b") == "b\nd\n1\n"
    zk.create("/theirs", b"x", ephemeral=True)
    with fails_with(EPERM):
        os.rename(mount / "theirs", mount / "ours")


def test_renaming_an_open_file_moves_what_was_written(mount, zk):
    zk.create("/target", b"old")
    with open(mount / "temporary", "xb", buffering=0) as file:
        file.write(b"new")
        os.rename(mount / "temporary", mount / "target")
        assert value(zk, "/target") == (b"new", 1)
        file.write(b"er")
    assert value(zk, "/target") == (b"newer", 2)
