"""quorumctl's verbs for nodes, and its shell."""

import base64
import json
import os
import pty
import re
import select
import subprocess

import pytest

from harness import DEADLINE, ROOT, free_port, wait_until
from harness.ctl import Ctl

FAILED, USAGE, NO_NODE, EXISTS, BAD_VERSION, NOT_EMPTY, DENIED, UNAVAILABLE, UNCERTAIN, QUOTA = (
    range(1, 11))


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1, {"extendedTypesEnabled": True, "enforceQuota": True})[1]


@pytest.fixture(scope="module")
def zk(server):
    return server.client()


@pytest.fixture
def root(zk):
    return zk.create("/test", sequence=True)


@pytest.fixture
def ctl(server, root):
    """Under a chroot of its own."""
    return Ctl(server.address + root)


def test_data_passes_untouched(ctl, zk, root):
    every_byte = bytes(range(256))
    assert ctl("create", "/a", "-", stdin=every_byte) == "/a\n"
    assert zk.get(root + "/a")[0] == ctl.run("get", "/a").stdout == every_byte
    assert base64.b64decode(ctl.json("get", "/a")["dataBase64"]) == every_byte
    for text in ['[a, "b"]\n', "-5", "", "żółw"]:
        ctl("set", "/a", text)
        assert ctl("get", "/a") == ctl.json("get", "/a")["data"] == text
    ctl("set", "/a", "--", "--json")
    assert ctl("get", "/a") == "--json"
    ctl("set", "/a", stdin=b"piped")
    assert ctl("get", "/a") == "piped"
    ctl("create", "/null")
    assert ctl.json("get", "/null")["data"] is None


def test_stat_has_zookeepers_names(ctl, zk, root):
    ctl("create", "/a", "abc")
    ctl("set", "-v", 0, "/a", "abcd")
    stat = zk.exists(root + "/a")
    assert ctl.json("stat", "/a") == ctl.json("get", "/a")["stat"] == stat._asdict()
    lines = ctl("get", "-s", "/a").splitlines()
    assert lines[:2] == ["abcd", f"cZxid = {stat.czxid:#x}"] and "dataVersion = 1" in lines


def test_create_modes(ctl):
    assert ctl("create", "-p", "-s", "/x/y/job-") == "/x/y/job-0000000000\n"
    assert ctl("create", "-s", "/x/y/") == "/x/y/0000000001\n"
    assert ctl("create", "-s", "/") == "/0000000001\n"
    assert ctl.json("create", "-e", "/gone")["stat"]["ephemeralOwner"] != 0
    ctl("create", "-c", "/container")
    ctl("create", "-t", 600000, "/ttl")
    assert ctl("ls").split() == ["0000000001", "container", "ttl", "x"]


def test_each_failure_has_its_exit_code(ctl):
    ctl("create", "-p", "/a/b")
    ctl("create", "/private", "x", "digest:someone:hash:cdrwa")
    for code, message, *words in [
            (NO_NODE, "/none: node does not exist", "get", "/none"),
            (NO_NODE, "its parent does not exist", "create", "/none/child"),
            (EXISTS, "already exists", "create", "/a"),
            (BAD_VERSION, "version", "set", "-v", 7, "/a", "x"),
            (BAD_VERSION, "version", "delete", "/a/b", 7),
            (NOT_EMPTY, "has children", "delete", "/a"),
            (DENIED, "ACL", "get", "/private"),
            (USAGE, "must start with '/'", "get", "a"),
            (USAGE, "bad path", "get", "/a/../b"),
            (USAGE, "unknown verb", "fetch", "/a"),
            (USAGE, "unknown option -x", "get", "-x", "/a"),
            (USAGE, "whole number", "set", "-v", "one", "/a", "x"),
            (USAGE, "quote data", "set", "/a", "two", "words"),
            (USAGE, "exclude", "create", "-e", "-c", "/c"),
            (USAGE, "whole tree", "deleteall", "/"),
            (USAGE, "usage: quorumctl lock", "lock", "/l")]:
        done = ctl.run(*words)
        assert (done.returncode, done.stdout) == (code, b""), words
        assert message in done.stderr.decode(), words
    assert "jute.maxbuffer" in ctl.fails(UNCERTAIN, "set", "/a", stdin=bytes(2 << 20))
    with open("/dev/full", "wb") as full:
        assert subprocess.run([*ctl.words, "ls"], stdout=full).returncode == FAILED


def test_dead_hosts_are_passed_over(server):
    dead = f"127.0.0.1:{free_port()}"
    assert "refused" in Ctl(dead).fails(UNAVAILABLE, "--connect-timeout", 1, "ls")
    assert "zookeeper" in Ctl(f"{dead}, localhost:{server.client_port}")("ls")
    assert "zookeeper" in Ctl(dead)("-server", server.address, "-timeout", 5000, "ls")


def test_subtrees(ctl):
    for path in ["/t/a/x", "/t/a-b", "/t/c/y"]:
        ctl("create", "-p", path, "12")
    assert ctl("ls", "-R", "/t/").split() == ["/t", "/t/a", "/t/a/x", "/t/a-b", "/t/c", "/t/c/y"]
    assert ctl("tree", "/t") == (
        "/t\n├── a\n│   └── x (2 B)\n├── a-b (2 B)\n└── c\n    └── y (2 B)\n")
    assert ctl("tree", "-L", 0, "/t") == "/t\n"
    assert ctl.json("ls", "/t")["children"] == ["a", "a-b", "c"]
    assert ctl("ls2", "/t").endswith("numChildren = 3\n")
    assert ctl("getAllChildrenNumber", "/t") == "5\n"
    ctl("setAcl", "-R", "/t/c", "world:anyone:rda")
    assert ctl("getAcl", "/t/c/y") == "world:anyone:dra\n"
    ctl("setAcl", "/t/a", "world:anyone:a")
    assert "/t/a: not permitted" in ctl.fails(DENIED, "ls", "-R", "/t")
    ctl.fails(NOT_EMPTY, "deleteall", "/t")
    ctl("setAcl", "/t/a", "world:anyone:cdrwa")
    ctl("rmr", "/t")
    assert ctl("ls") == ""


def test_a_listing_may_exceed_a_megabyte(ctl, zk, root):
    names = [f"{number:04}" + "x" * 1000 for number in range(2500)]
    zk.create(root + "/big")
    for created in [zk.create_async(f"{root}/big/{name}") for name in names]:
        created.get()
    assert ctl("ls", "/big").split() == names
    ctl("deleteall", "/big")
    assert zk.get_children(root) == []


def test_quotas(server, root):
    ctl = Ctl(server.address)
    ctl("create", root + "/a", "123")
    ctl("setquota", "-N", 3, "-b", 100, root)
    assert ctl.json("listquota", root) == {
        "path": root, "used": {"count": 2, "bytes": 3},
        "limits": {"count": None, "bytes": 100, "countHardLimit": 3, "byteHardLimit": None}}
    assert "nested" in ctl.fails(FAILED, "setquota", "-n", 1, root + "/a")
    ctl("create", root + "/b")
    ctl.fails(QUOTA, "create", root + "/c")
    ctl("delquota", "-N", root)
    ctl("create", root + "/c")
    ctl("delquota", root)
    assert "has no quota" in ctl.fails(NO_NODE, "listquota", root)
    assert ctl("ls", "/zookeeper/quota") == ""


def test_watch_reports_changes_and_gaps(server, zk, root, make_proxy, tmp_path):
    proxy = make_proxy(server.endpoint)
    watch = Ctl(proxy.address + root).spawn(tmp_path / "log", "--json", "watch", "-R", "-n", 3, "/")
    wait_until(lambda: "connected" in watch.log())
    zk.create(root + "/a")
    wait_until(lambda: "created" in watch.log())
    proxy.cut()
    wait_until(lambda: watch.log().count('"connected"') == 2)
    zk.set(root + "/a", b"x")
    zk.delete(root + "/a")
    assert watch.wait() == 0
    lines = [json.loads(line) for line in watch.log().splitlines()]
    assert [line.get("state") or (line["type"], line["path"]) for line in lines] == [
        "connected", ("created", "/a"), "disconnected", "connected",
        ("changed", "/a"), ("deleted", "/a")]


def test_a_single_watch_fires_for_what_it_missed(server, zk, root, make_proxy, tmp_path):
    proxy = make_proxy(server.endpoint)
    zk.set(root, b"old")
    get = Ctl(proxy.address, "--session-timeout", 60000).spawn(tmp_path / "log", "get", "-w", root)
    wait_until(get.log)
    proxy.refuse()
    zk.set(root, b"new")
    proxy.heal()
    assert get.wait() == 0
    assert get.log() == f"old\nchanged {root}\n"


def test_a_script_runs_in_one_session(ctl, tmp_path):
    script = ("\ufeff# comment\r\n\r\naddauth digest me:secret\r\n"
              "create -e /e 'two words' auth::cdrwa\r\nget -w /e\r\nset /e \"\"\r\n"
              "get /none\r\ngetEphemerals\r\nquit\r\ncreate /never\r\n").encode()
    (tmp_path / "script").write_bytes(script)
    with open(tmp_path / "script") as file:
        from_file = subprocess.run(ctl.words, stdin=file, capture_output=True)
    for done in [from_file, ctl.run(stdin=script)]:
        assert done.returncode == NO_NODE
        assert done.stdout == b"/e\ntwo words\nchanged /e\n/e\n"
    assert ctl("ls") == ""


def test_the_shell_completes_and_remembers(ctl, zk, root, tmp_path):
    zk.create(root + "/config/my node", b"found it", makepath=True)
    terminal, its_end = pty.openpty()
    shell = subprocess.Popen(["setsid", "--ctty", *ctl.words], stdin=its_end, stdout=its_end,
                             stderr=its_end, env={**os.environ, "HOME": tmp_path, "TERM": "xterm"})

    def type_and_await(keys, text):
        os.write(terminal, keys)
        shown = b""
        while text not in shown:
            assert select.select([terminal], [], [], DEADLINE)[0], shown
            shown += os.read(terminal, 4096)

    try:
        prompt = f"{root}> ".encode()
        type_and_await(b"", prompt)
        type_and_await(b"get -w /co\t\t\n", b"found it\r\n127.0.0.1")
        zk.set(root + "/config/my node", b"again")
        type_and_await(b"", b"changed /config/my node")
        type_and_await(b"\x1b[A\n", b"again\r\n127.0.0.1")
        type_and_await(b"nonsense", b"nonsense")
        type_and_await(b"\x03", prompt)
        type_and_await(b"addauth digest me:secret\n", b"\n127.0.0.1")
        type_and_await(b"whoa\t\n", b"digest:me")
        os.write(terminal, b"quit\n")
        assert shell.wait(DEADLINE) == 0
    finally:
        shell.kill()
        os.close(terminal)
        os.close(its_end)
    history = tmp_path / ".quorumctl_history"
    assert "whoami" in history.read_text() and "secret" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_bash_completes_verbs_options_and_paths(ctl, zk, root):
    zk.create(root + "/app/$(x) y", makepath=True)

    def complete(text):
        line = " ".join([*ctl.words, text])
        script = '. "$0"; _quorumctl "$1"; printf "%s\\n" "${COMPREPLY[@]}"'
        return subprocess.check_output(
            ["bash", "-c", script, ROOT / "systemd/completion/quorumctl", ctl.words[0]], text=True,
            env={"COMP_LINE": line, "COMP_POINT": str(len(line))}).splitlines()

    assert complete("dele") == ["delete", "deleteall"]
    assert complete("create --e") == ["--ephemeral"]
    assert complete("get ") == ["/app"]
    assert complete("get -s /app/") == [r"/app/\$\(x\)\ y"]


def test_the_man_page_has_every_verb_and_option(ctl):
    page = (ROOT / "docs/man/quorumctl.1").read_text().replace("\\-", "-")
    verbs = re.findall(r"^  (\w[\w-]*)", ctl("help"), re.MULTILINE)
    options = re.findall(r" (--[a-z-]+) ", ctl("help") + "".join(ctl("help", v) for v in verbs))
    assert len(verbs) > 30
    assert [word for word in verbs + options if not re.search(word + r"(?![\w-])", page)] == []
