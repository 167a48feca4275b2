"""Mode bits, ACLs, and the tools that must not widen them."""

import fcntl
import os
from errno import EACCES, EPERM

import pytest
from kazoo.security import make_acl, make_digest_acl

from harness import wait_until
from mount_helpers import fails_with, value

OPEN = "world:anyone:cdrwa"
ANYONE_READS = make_acl("world", "anyone", read=True)
APP = make_digest_acl("app", "secret", all=True)
OPS = make_digest_acl("ops", "secret", all=True)
PRIVATE = f"digest:{APP.id.id}:cdrwa"


@pytest.fixture
def app(make_mount):
    return make_mount(user="app")


def test_mode_bits_show_the_acl(mount, app, zk):
    zk.create("/open", b"x")
    zk.create("/shared", b"x", acl=[ANYONE_READS, APP])
    zk.create("/private", b"x", acl=[APP])
    zk.create("/local", b"x", acl=[make_acl("ip", "127.0.0.0/8", read=True)])
    script = "stat -c %A open shared private local"
    assert app.sh(script).split() == ["-rw-rw-rw-", "-rw-r--r--", "-rw-------", "-r--------"]
    assert mount.sh(script).split() == ["-rw-rw-rw-", "-r--r--r--", "d--x------", "-r--------"]
    with fails_with(EACCES):
        os.open(mount / "shared", os.O_WRONLY)
    assert not os.access(mount / "shared", os.W_OK)
    with open(mount / "shared") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        with fails_with(EACCES):
            fcntl.flock(file, fcntl.LOCK_EX)


def test_a_refused_directory_can_be_passed_through(mount, zk):
    zk.create("/d")
    zk.create("/d/f", b"x")
    zk.set_acls("/d", [APP])
    assert (mount / "d/f").read_text() == "x"
    for refused in (lambda: os.listdir(mount / "d"), (mount / "d/new").touch):
        with fails_with(EACCES):
            refused()


def test_a_new_acl_is_known_at_the_next_open_for_writing(mount, zk):
    mount.sh("echo x > f")
    zk.set_acls("/f", [ANYONE_READS])
    assert (mount.get("f", "acl"), mount.get("f", "aversion")) == ("world:anyone:r", "1")
    assert "Permission denied" in mount.run("echo y > f").stderr


def test_a_silenced_watch_is_noticed(mount, zk):
    zk.add_auth("digest", "app:secret")
    zk.create("/f", b"old")
    assert (mount / "f").read_text() == "old"
    zk.set_acls("/f", [APP])
    zk.set("/f", b"new")
    zk.set_acls("/f", [ANYONE_READS])
    wait_until(lambda: (mount / "f").is_file() and (mount / "f").read_text() == "new")


def test_a_new_node_inherits_unless_the_acl_is_masked(app, zk):
    zk.add_auth("digest", "ops:secret")
    zk.create("/team", acl=[APP, OPS])
    no_admin = make_digest_acl("app", "secret", read=True, write=True, create=True, delete=True)
    zk.create("/masked", acl=[no_admin, OPS])
    zk.create("/masked/theirs", b"x", acl=[no_admin, OPS])
    app.sh("echo x > team/f; mkdir team/d; echo x > masked/f")
    assert zk.get_acls("/team/f")[0] == zk.get_acls("/team/d")[0] == [APP, OPS]
    assert app.get("masked/f", "acl") == PRIVATE
    for refused in (lambda: os.rename(app / "masked/theirs", app / "masked/ours"),
                    lambda: app.set("masked/theirs", "ephemeral", "1")):
        with fails_with(EACCES):
            refused()


def test_taking_read_from_others_and_giving_it_back(app):
    app.sh("(umask 077; echo x > secret); echo x > f; echo x > custom; chmod 600 f")
    assert app.get("secret", "acl") == app.get("f", "acl") == PRIVATE
    custom = f"{PRIVATE},ip:10.0.0.1:r"
    app.set("custom", "acl", custom)
    app.sh("chmod 644 f custom; chown 12:34 f; touch -d 2001-01-01 f")
    assert (app.get("f", "acl"), app.get("custom", "acl")) == (OPEN, custom)
    with fails_with(EACCES):
        os.rename(app / "secret", app / "f")
    assert app.sh("t=$(mktemp -p .); echo y > $t; mv $t f; cat f") == "y\n"
    assert app.get("f", "acl") == OPEN


def test_an_anonymous_mount_keeps_no_secrets(mount):
    mount.sh("(umask 077; echo x > f); chmod 755 f")
    assert mount.get("f", "acl") == OPEN
    with fails_with(EPERM):
        os.chmod(mount / "f", 0o600)


EDITORS = {
    "sed": "sed -i s/old/new/ f",
    "vim": "vim -Nesu NONE -i NONE -c 'set backupskip= updatecount=200 | e f' -c s/old/new/ -c wq",
    "nano": r"{ sleep 0.5; printf '\013new\017\r\030'; sleep 0.3; } |"
            " TERM=vt100 script -qec 'nano -I f' /dev/null > /dev/null",
    "rsync": "echo new > $OUT/f; rsync -aI $OUT/f f",
    "cp": "echo new > $OUT/f; cp $OUT/f f",
}


@pytest.mark.parametrize("editor", EDITORS)
@pytest.mark.parametrize("acl", [[make_acl("world", "anyone", all=True)], [ANYONE_READS, APP],
                                 [APP, OPS]], ids=["open", "shared", "team"])
def test_saving_is_one_version_and_keeps_the_acl(app, zk, tmp_path, editor, acl):
    zk.add_auth("digest", "app:secret")
    zk.create("/f", b"old\n", acl=acl)
    app.sh(EDITORS[editor], OUT=str(tmp_path))
    assert value(zk, "/f") == (b"new\n", 1)
    assert zk.get_children("/") == ["f"] and zk.get_acls("/f")[0] == acl


@pytest.mark.parametrize("editor", ["sed", "vim", "rsync"])
def test_saving_on_an_anonymous_mount(mount, zk, tmp_path, editor):
    acl = [ANYONE_READS, make_acl("ip", "127.0.0.1", all=True)]
    zk.create("/f", b"old\n", acl=acl)
    mount.sh(EDITORS[editor], OUT=str(tmp_path))
    assert value(zk, "/f") == (b"new\n", 1)
    assert zk.get_children("/") == ["f"] and zk.get_acls("/f")[0] == acl


@pytest.mark.parametrize("user", [None, "app"])
def test_copying_tools(make_mount, zk, tmp_path, user):
    mount = make_mount(user=user)
    mount.sh("""
        mkdir -p d/sub d/empty; echo 1 > d/f; echo 2 > d/sub/g; echo own > d/sub/.data; touch d/none
        cp -a d copied; rsync -a d/ synced; cp -r d $OUT/; cp -a $OUT/d back; cp -r d moving
        mkdir untarred; tar -C d -c . | tar -C untarred -x; mv moving moved
        for copy in copied synced back untarred moved; do diff -r d $copy; done
        test $(grep -r own . | wc -l) = 6
        du -s . > /dev/null; df . > /dev/null""", OUT=str(tmp_path))
    for copy in ("copied", "synced", "back", "untarred", "moved"):
        assert sorted(zk.get_children(f"/{copy}")) == ["empty", "f", "none", "sub"]
        assert zk.get(f"/{copy}/sub")[0] == b"own\n"
        assert mount.get(f"{copy}/sub/g", "acl") == OPEN
    mount.sh("rm -r ./*")
    assert zk.get_children("/") == []


def test_unpacking_over_a_file_keeps_its_acl(app, zk):
    zk.create("/f", b"x", acl=[ANYONE_READS, APP])
    app.sh("tar -cf f.tar f; tar -xf f.tar")
    assert app.get("f", "acl") == f"world:anyone:r,{PRIVATE}"
