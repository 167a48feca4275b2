"""The load generator notices wrong replies, and the benchmark's rows run. Nothing is timed."""

import contextlib
import json
import signal
import struct
import subprocess

import pytest

from harness import DEADLINE, ROOT, Proxy, binary, free_port, records

STAT = 68
GET_REPLY = 16 + 4 + 100 + STAT
SET_REPLY = 16 + STAT
VERSION = -STAT + 35  # The last byte of the Stat's version.


class Corrupter(Proxy):
    """Flips a bit in the tenth reply of one size."""

    def __init__(self, target, size, offset):
        self._size, self._offset = size, offset
        super().__init__(target)

    def _pump(self, link, source, sink, direction):
        if direction == "requests":
            return super()._pump(link, source, sink, direction)
        seen = 0
        with contextlib.suppress(OSError, struct.error), source.makefile("rb") as replies:
            while prefix := replies.read(4):
                reply = bytearray(replies.read(struct.unpack(">i", prefix)[0]))
                if len(reply) == self._size and (seen := seen + 1) == 10:
                    reply[self._offset] ^= 1
                sink.sendall(prefix + reply)


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1)[1]


def load(*words):
    return subprocess.run([binary("quorumfs-load"), *words], capture_output=True, text=True,
                          timeout=DEADLINE)


@pytest.mark.parametrize("workload, size, offset, complaint", [
    ("get", GET_REPLY, 3, "out of order"),
    ("get", GET_REPLY, 15, "getData: "),
    ("get", GET_REPLY, 70, "getData: the reply is wrong"),
    ("get", GET_REPLY, VERSION, "getData: the reply is wrong"),
    ("set", SET_REPLY, VERSION, "setData: the reply is wrong"),
    ("multi", 16 + 10 * (9 + STAT) + 9, VERSION - 9, "multi: the reply is wrong"),
    ("children", 16 + 4 + 5 * 14, -1, "getChildren: the reply is wrong"),
])
def test_one_wrong_bit_ends_the_run(server, workload, size, offset, complaint):
    with Corrupter(server.endpoint, size, offset) as proxy:
        done = load(proxy.address, workload, "connections=1", "nodes=5", "duration_ms=50000")
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr
    assert server.wire().ok(records.get_children("/")) == ["zookeeper"]


def test_the_count_is_what_the_server_did(server):
    done = load(server.address, "set", "connections=1", "nodes=1", "duration_ms=100", "keep=1",
                "root=/kept")
    client = server.client()
    _, stat = client.get("/kept/p-00000000/n-00000000")
    client.delete("/kept", recursive=True)
    assert json.loads(done.stdout)["operations"] == stat.version


def test_an_existing_root_is_left_alone(server):
    client = server.client()
    client.create("/taken/precious", makepath=True)
    done = load(server.address, "create", "root=/taken")
    assert done.returncode == 1 and "create /taken: " in done.stderr
    assert client.get_children("/taken") == ["precious"]
    client.delete("/taken", recursive=True)


def test_an_interrupted_run_reports_and_cleans_up(server):
    with subprocess.Popen([binary("quorumfs-load"), server.address, "lock", "duration_ms=600000"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
        assert running.stderr.readline() == "measuring\n"
        running.send_signal(signal.SIGINT)
        assert json.loads(running.stdout.read())["name"] == "lock hand-off"
    assert server.wire().ok(records.get_children("/")) == ["zookeeper"]


@pytest.mark.parametrize("words, complaint", [
    (["get"], "Connection refused"),
    (["fetch"], "there is no workload 'fetch'"),
    (["get", "connections=0"], "1 to 100000 connections"),
    (["get", "nodes=3"], "a node for each connection"),
    (["set", "value_size=10000000"], "GiB in flight"),
    (["set", "root=/"], "not a path that can be created"),
    (["set", "reuse=1"], "cannot reuse"),
])
def test_a_refusal_names_its_cause(words, complaint):
    done = load(f"127.0.0.1:{free_port()}", *words)
    assert done.returncode == 1 and complaint in done.stderr


def bench(tmp_path, *words):
    done = subprocess.run([ROOT / "tests/bench/run", "--smoke", "--data", tmp_path,
                           "--chart", tmp_path / "chart.svg", *words],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")][1:]


@pytest.mark.parametrize("group", ["table", pytest.param("width", marks=pytest.mark.slow)])
def test_every_row_runs_on_quorumd(tmp_path, group):
    rows = bench(tmp_path, "--ours-only", group)
    assert len(rows) > 20 and all(row[3][0].isdigit() for row in rows)


@pytest.mark.unsanitized
def test_a_write_waits_for_a_slowed_sync(tmp_path):
    assert bench(tmp_path, "--ours-only", "slow-sync")


def test_a_row_is_compared_with_zookeeper_and_drawn(tmp_path):
    [row] = bench(tmp_path, "get", "--members", "1")
    theirs, ours = (float(cell.split()[0].replace(",", "")) for cell in row[2:4])
    assert float(row[4].rstrip("x")) == pytest.approx(ours / theirs, abs=0.1, rel=0.02)
    assert row[4] in (tmp_path / "chart.svg").read_text()
