"""Four-letter words and the admin port."""

import contextlib
import http.client
import json
import random
import re
import socket
import subprocess

import pytest

from harness import DEADLINE, free_port, records, wait_until

NOT_SERVING = "This ZooKeeper instance is not currently serving requests\n"
WORDS = "ruok isro envi srvr stat cons mntr conf dirs hash wchs wchc wchp dump crst srst".split()
CLIENT = r" /127\.0\.0\.1:\d+\[[01]\]\(queued=\d+,recved=\d+,sent=\d+"
VERSION = r"Zookeeper version: 3\.9\.\d+-\S+, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC\n"
SUMMARY = (r"Latency min/avg/max: \d+/\d+\.\d+/\d+\nReceived: \d+\nSent: \d+\nConnections: 2\n"
           r"Outstanding: 0\nZxid: 0x2\nMode: standalone\nNode count: 6\n")


def with_admin_port(ensemble):
    for member in ensemble:
        member.config.update({"admin.enableServer": True, "admin.serverPort": free_port()})
    return ensemble


def fetch(member, path, method="GET", key="admin.serverPort"):
    connection = http.client.HTTPConnection("127.0.0.1", member.config[key], timeout=DEADLINE)
    with contextlib.closing(connection):
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def command(member, name):
    return json.loads(fetch(member, f"/commands/{name}")[1])


def metrics(member):
    lines = fetch(member, "/metrics")[1].splitlines()
    return {line.rsplit(" ", 1)[0]: float(line.split()[-1]) for line in lines if line[0] != "#"}


@pytest.fixture
def watched(make_ensemble):
    """A server, and the id of its one session, which owns /e and has three watches."""
    member = with_admin_port(make_ensemble(1, start=False)).start()[1]
    client = member.wire()
    client.ok(records.create("/e", flags=records.EPHEMERAL))
    client.all_ok([records.get_data("/e", True), records.get_children("/", True)])
    client.call(records.exists("/x\nforged", True))
    return member, client.session_id


def test_the_watch_summary_agrees_with_the_list_as_watches_come_and_go(make_ensemble):
    member = make_ensemble(1, {"4lw.commands.whitelist": "*"})[1]
    chance = random.Random(1)
    clients = [member.wire() for _ in range(3)]
    for _ in range(300):
        path, which = f"/{chance.randrange(4)}", chance.randrange(len(clients))
        if chance.random() < 0.05:
            clients[which].ok(records.Request(records.Op.CLOSE_SESSION, b""))
            clients[which] = member.wire()
        clients[which].call(chance.choice([
            records.exists(path, True), records.get_children(path, True), records.create(path),
            records.delete(path), records.add_watch(path + "/below", chance.random() < 0.5)]))
        listed = member.four_letter_word("wchp").split()
        sessions = [word for word in listed if word.startswith("0x")]
        assert member.four_letter_word("wchs") == (
            f"{len(set(sessions))} connections watching {len(listed) - len(sessions)} paths\n"
            f"Total watches:{len(sessions)}\n")


def test_the_words_have_zookeepers_shapes(watched):
    member, session = watched
    sid = hex(session % 2**64)
    shapes = {
        "ruok": "imok",
        "isro": "rw",
        "envi": r"Environment:\nzookeeper\.version=3\.9\..*\n([a-z.]+=.+\n)+",
        "srvr": VERSION + SUMMARY,
        "stat": rf"{VERSION}Clients:\n({CLIENT}\)\n){{2}}\n{SUMMARY}",
        "cons": rf"{CLIENT},sid={sid},lop=EXIS,est=\d{{13}},to=60000,lcxid=0x4,lzxid=0x2,"
                rf"lresp=\d{{13}},llat=\d+,minlat=\d+,avglat=\d+,maxlat=\d+\)\n{CLIENT}\)\n\n",
        "mntr": r"zk_version\t.+\n(zk_\w+\t.+\n)+",
        "conf": rf"clientPort={member.client_port}\nsecureClientPort=-1\n(\w+=.+\n)+serverId=0\n",
        "dirs": r"datadir_size: [1-9]\d*\nlogdir_size: [1-9]\d*\n",
        "hash": r"0x2: -?\d+\n",
        "wchs": r"1 connections watching 2 paths\nTotal watches:2\n",
        "wchc": rf"{sid}\n(\t/e\n|\t/x\\x0aforged\n){{2}}\n",
        "wchp": rf"((/e|/x\\x0aforged)\n\t{sid}\n){{2}}\n",
        "dump": rf"SessionTracker dump:\nSession Sets \(1\)/\(1\):\n1 expire at .+ UTC \d+:\n"
                rf"\t{sid}\nephemeral nodes dump:\nSessions with Ephemerals \(1\):\n{sid}:\n\t/e\n"
                rf"Connections dump:\nConnections Sets \(2\)/\(2\):\n(.+\n)+\tip: /\S+ "
                rf"sessionId: {sid}\n",
        "crst": r"Connection stats reset\.\n",
        "srst": r"Server stats reset\.\n",
        "what": "",
    }
    counts = member.mntr()
    assert [counts[f"zk_{name}"] for name in (
        "znode_count", "watch_count", "ephemerals_count", "global_sessions", "packets_received")
    ] == ["6", "3", "1", "1", "5"]
    for word, shape in shapes.items():
        assert re.fullmatch(shape, member.four_letter_word(word)), word
    assert member.srvr()["Received"] == "0"
    assert "recved=0,sent=0,sid" in member.four_letter_word("cons")


@pytest.mark.parametrize("threads", [0, 1])
def test_a_word_may_come_in_pieces_or_from_a_half_closed_socket(make_ensemble, threads):
    member = make_ensemble(1, {"clientThreads": threads})[1]
    for pieces in [b"ruok"], [b"ruok\r\n"], [b"r", b"uo", b"k", b"\n"], [b"ruok" + bytes(10**6)]:
        with socket.create_connection(member.endpoint, DEADLINE) as asker:
            for piece in pieces:
                asker.sendall(piece)
                member.srvr()  # By its answer the piece has been read on its own.
            asker.shutdown(socket.SHUT_WR)
            assert asker.makefile().read() == "imok"


def test_what_tells_of_paths_and_clients_needs_the_whitelist(make_ensemble):
    ensemble = make_ensemble(1, {"4lw.commands.whitelist": "wchs , conf"}, start=False)
    member = with_admin_port(ensemble).start()[1]
    refusal = "{} is not executed because it is not in the whitelist.\n"
    assert {word for word in WORDS if member.four_letter_word(word) != refusal.format(word)} == {
        "srvr", "wchs", "conf"}
    assert {word for word in WORDS if fetch(member, f"/commands/{word}")[0] == 403} == {
        "envi", "stat", "cons", "hash", "wchc", "wchp", "dump", "crst", "srst"}


def test_an_ensemble_before_and_after_it_has_a_quorum(make_ensemble):
    ensemble = with_admin_port(make_ensemble(3, start=False, observers=1))
    first = ensemble[1].start()
    assert {word for word in WORDS if first.four_letter_word(word) != NOT_SERVING} == {
        "ruok", "isro", "envi"}
    assert first.four_letter_word("isro") == "null"
    assert [fetch(first, path)[0] for path in ("/health", "/ready", "/commands/mntr")] == [
        200, 503, 503]
    assert metrics(first)["quorumfs_serving"] == 0

    leader = ensemble.start().leader()
    wait_until(lambda: [leader.mntr().get(f"zk_{name}") for name in (
        "synced_followers", "synced_observers", "learners", "quorum_size", "peer_state")
    ] == ["2", "1", "3", "3", "leading - broadcast"])
    assert "Proposal sizes last/min/max" in leader.srvr()
    assert re.search(r"\npeerType=1\nmembership: \n(server\.\d=.+\n){4}version=\w+\Z",
                     ensemble[4].four_letter_word("conf"))
    assert fetch(first, "/ready")[0] == 200
    assert command(first, "leader")["leader_id"] == leader.id
    assert [metrics(member)["quorumfs_is_leader"] for member in ensemble] == [
        member is leader for member in ensemble]


def test_commands_answer_in_json(watched):
    member, session = watched
    for name in command(member, "")["commands"]:
        answer = command(member, name + "?pretty")
        assert (answer["command"], answer["error"]) == (name, None)
    assert command(member, "ruok") == {"command": "ruok", "error": None}
    assert command(member, "mntr")["znode_count"] == 6
    assert command(member, "srvr")["server_stats"]["server_state"] == "standalone"
    assert command(member, "conf")["client_port"] == member.client_port
    assert command(member, "cons")["connections"][0]["session_id"] == session
    assert command(member, "wchp")["path_to_session_ids"] == {
        "/e": [session], "/x\nforged": [session]}
    assert command(member, "dump")["session_id_to_ephemeral_paths"] == {str(session): ["/e"]}
    assert command(member, "nope")["error"] == "Unknown command: nope"


def test_prometheus_accepts_the_metrics(watched):
    member, _ = watched
    values = metrics(member)
    assert (values["znode_count"], values["watch_count"], values["quorumfs_serving"]) == (6, 3, 1)
    durations = "quorumfs_request_duration_seconds"
    assert values[durations + '_bucket{kind="write",le="+Inf"}'] == 1
    assert values[durations + '_count{kind="read"}'] == 3
    assert values["quorumfs_log_sync_duration_seconds_count"] >= 2
    lint = subprocess.run(["promtool", "check", "metrics"], input=fetch(member, "/metrics")[1],
                          text=True, capture_output=True)
    # ZooKeeper's own names break Prometheus's conventions for suffixes.
    assert [line for line in lint.stderr.splitlines()
            if "suffix" not in line or line.startswith("quorumfs_")] == []


def test_zookeepers_prometheus_port_serves_only_metrics(make_ensemble):
    member = make_ensemble(1, start=False)[1]
    key = "metricsProvider.httpPort"
    member.config = {key: free_port(), "metricsProvider.httpHost": "127.0.0.1",
                     "metricsProvider.className":
                         "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"}
    member.start()
    assert "\nznode_count 5\n" in fetch(member, "/metrics", key=key)[1]
    assert fetch(member, "/commands/mntr", key=key)[0] == 404


def test_bad_and_idle_http_clients_shut_out_nobody(watched):
    member, _ = watched
    port = ("127.0.0.1", member.config["admin.serverPort"])
    for request in b"\x16\x03\x01 nonsense\r\n\r\n", b"GET /" + b"x" * 100000:
        with socket.create_connection(port, DEADLINE) as asker:
            asker.sendall(request)
            assert asker.makefile().readline() == "HTTP/1.1 400 Bad Request\n"
    with contextlib.ExitStack() as idle:
        for _ in range(100):
            idle.enter_context(socket.create_connection(port, DEADLINE))
        assert fetch(member, "/health") == (200, "ok\n")
    assert fetch(member, "/health", "HEAD") == (200, "")
    assert fetch(member, "/health", "DELETE")[0] == 405
    assert fetch(member, "/nothing")[0] == 404


def test_a_taken_default_port_is_only_a_warning(make_ensemble):
    # An address of its own on loopback, so that nothing else on this machine is in the way.
    member = make_ensemble(1, start=False)[1]
    address = "127.8.{}.{}".format(*divmod(member.client_port, 256))
    member.config = {"admin.enableServer": None, "admin.serverAddress": address}
    with socket.create_server((address, 8080)):
        member.start().wait_serving()
    assert "going on without the admin port" in member.log()
