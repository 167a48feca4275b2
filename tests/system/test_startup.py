"""How quorumd starts, refuses to start, talks to its supervisor, and finds the other members."""

import os
import socket
import struct
import subprocess

import pytest

from harness import DEADLINE, Process, binary, free_port, records, wait_until

BAD_CONFIGURATION = 78


def refusal(member, status=1):
    assert member.spawn().wait_exit() == status
    return member.log().splitlines()[-1]


def test_without_a_file_it_is_one_durable_server_on_loopback(tmp_path):
    script = """if True:
        import subprocess, sys
        from harness import WireClient, four_letter_word, records, wait_until
        def listeners():
            return [line.split()[3] for line in subprocess.getoutput("ss -Hltn").splitlines()]
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for request in records.create("/kept"), records.exists("/kept"):
            with subprocess.Popen([sys.argv[1]]) as server:
                try:
                    wait_until(lambda: sorted(listeners()) == ["127.0.0.1:2181", "127.0.0.1:8080"])
                    assert four_letter_word(("127.0.0.1", 2181), "ruok") == "imok"
                    WireClient(("127.0.0.1", 2181)).ok(request)
                finally:
                    server.terminate()
            assert server.returncode == 0"""
    run = Process(["unshare", "--net", "/usr/bin/python3", "-c", script, binary("quorumd")],
                  tmp_path / "log", {"HOME": str(tmp_path), "XDG_STATE_HOME": "",
                                     "PYTHONPATH": os.path.dirname(__file__)})
    assert run.wait() == 0, run.log()
    assert f"{tmp_path}/.local/state/quorumfs" in run.log()


def test_files_as_people_save_them(make_ensemble):
    ensemble = make_ensemble(3, {"preAllocSize": 64, "my.secret": "hush"}, start=False)
    for member in ensemble:
        member.write_config()
        text = member.config_path.read_text()
        member.config_path.write_text("\ufeff" + text.replace("\n", " \r\n"))
        (member.data_dir / "myid").write_text(f"{member.id} \r\n")
    ensemble.start()[1].wire().ok(records.create("/a"))
    log = ensemble[1].log()
    assert log.count("preAllocSize") == 1 and "hush" not in log


def test_check_reads_the_configuration_and_touches_nothing(make_ensemble):
    member = make_ensemble(3, start=False)[2]
    member.write_config()
    said = subprocess.check_output([binary("quorumd"), "--check", member.config_path], text=True)
    assert said == f"member 2 of 3, with its data in {member.data_dir}\n"
    assert os.listdir(member.data_dir) == ["myid"]


def test_a_bad_configuration_has_its_own_exit_status(make_ensemble):
    member = make_ensemble(3, {"quorum.auth.enableSasl": True}, start=False)[1]
    assert "quorum.auth.enableSasl" in refusal(member, BAD_CONFIGURATION)


@pytest.mark.parametrize("port", ["client_port", "quorum_port", "admin"])
def test_a_port_in_use_is_named(make_ensemble, port):
    member = make_ensemble(3, start=False)[1]
    member.admin = free_port()
    member.config = {"admin.enableServer": True, "admin.serverPort": member.admin}
    with socket.create_server(("127.0.0.1", getattr(member, port))):
        message = refusal(member)
    assert f"127.0.0.1:{getattr(member, port)}" in message and "already in use" in message


def test_an_unwritable_data_directory_is_named(make_ensemble):
    member = make_ensemble(1, start=False)[1]
    member.data_dir.chmod(0o500)
    member.launcher = ["setpriv", "--bounding-set=-dac_override"]
    message = refusal(member)
    assert str(member.data_dir) in message and "Permission denied" in message


def test_two_servers_cannot_share_a_data_directory(standalone, make_ensemble):
    second = make_ensemble(1, {"dataDir": standalone.data_dir}, start=False)[1]
    assert str(standalone.data_dir) in refusal(second)


def test_a_copied_myid_is_named(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    (ensemble[3].data_dir / "myid").write_text("2\n")
    ensemble[2].start()
    assert "same myid" in refusal(ensemble[3])


def test_a_twin_with_ports_of_its_own_is_refused_by_name(ensemble):
    twin = ensemble.add_member()
    (twin.data_dir / "myid").write_text("2\n")
    twin.config = {"server.2": twin.server_spec, "server.4": None}
    twin.start()
    for member in twin, ensemble[1], ensemble[3]:
        wait_until(lambda: "two members have the same myid, 2" in member.log())
    assert twin.mode() is None and "lost the link" not in ensemble[2].log()


def test_members_dial_from_their_own_addresses_and_admit_no_other(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    for member in ensemble:
        member.host = f"127.0.0.{member.id + 1}"
    first = ensemble.start()[1]
    port = (first.host, first.quorum_port)
    with socket.create_connection(port, DEADLINE, ("127.0.0.9", 0)) as stranger:
        assert stranger.recv(1) == b""
    assert "refused 127.0.0.9 on the quorum port" in first.log()
    assert all("refused member" not in member.log() for member in ensemble)


def test_nonsense_on_the_quorum_port_disturbs_no_link(ensemble):
    member = ensemble[1]
    for nonsense in [b"GET / HTTP/1.1\r\n\r\n", bytes(64), struct.pack(">i4si", 8, b"QFSP", 1),
                     struct.pack(">i4si", 8, b"QFSP", 99)]:
        with socket.create_connection((member.host, member.quorum_port), DEADLINE) as stranger:
            stranger.sendall(nonsense)
            assert stranger.recv(1) == b""
    member.wire().ok(records.create("/a"))
    assert "no QuorumFS member" in member.log() and "lost the link" not in member.log()


def test_a_silent_link_is_dropped_and_made_again(make_ensemble):
    ensemble = make_ensemble(3, {"peerSilenceTimeoutMs": 1000})
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    follower.pause()
    wait_until(lambda: f"lost the link to member {follower.id}: it does not" in leader.log())
    leader.wire().ok(records.create("/meanwhile"))
    follower.resume()
    wait_until(lambda: ensemble.leader().mntr().get("zk_synced_followers") == "2")
    follower.wire().all_ok([records.sync(), records.exists("/meanwhile")])


def test_a_reconfig_is_saved_and_moves_the_client_port(make_ensemble):
    ensemble = make_ensemble(3, {"reconfigEnabled": True, "skipACL": "yes"})
    moved = ensemble[1]
    old_port, moved.client_port = moved.client_port, free_port()
    text, _ = ensemble[2].client().reconfig(f"server.1={moved.server_spec}", None, None)
    lines, version = text.decode().split("version=")
    dynamic = moved.directory / f"zoo.cfg.dynamic.{version}"
    wait_until(lambda: f"dynamicConfigFile={dynamic}\n" in moved.config_path.read_text())
    assert dynamic.read_text() == lines and "server.1" not in moved.config_path.read_text()
    assert f":{old_port}\n" in (moved.directory / "zoo.cfg.bak").read_text()
    moved.wait_serving()
    assert moved.stop() == 0
    moved.start().wait_serving()


def test_the_supervisor_hears_of_readiness_without_a_quorum(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    member = ensemble[1]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        name = f"quorumfs-notify-{member.client_port}"
        supervisor.bind("\0" + name)
        supervisor.settimeout(DEADLINE)
        member.env = {"NOTIFY_SOCKET": "@" + name}
        status = member.log_path.stat()
        member.env["JOURNAL_STREAM"] = f"{status.st_dev}:{status.st_ino}"
        member.spawn()
        assert supervisor.recv(999) == b"READY=1"
        assert member.four_letter_word("ruok") == "imok"
        assert supervisor.recv(999).startswith(b"WATCHDOG=1\nSTATUS=not serving: ")
        wait_until(lambda: "\n<4>cannot reach member 2" in member.log())
        ensemble.start()
        wait_until(lambda: b"STATUS=serving as " in supervisor.recv(999))
        assert member.stop() == 0
        wait_until(lambda: supervisor.recv(999) == b"STOPPING=1")
    assert member.log().startswith("<6>QuorumFS ")


def test_a_supervisor_that_reads_nothing_stalls_nothing(make_ensemble):
    member = make_ensemble(1, start=False)[1]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        name = f"quorumfs-notify-{member.client_port}"
        supervisor.bind("\0" + name)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
            other.setblocking(False)
            with pytest.raises(BlockingIOError):
                while True:
                    other.sendto(b"", "\0" + name)
            member.env = {"NOTIFY_SOCKET": "@" + name}
            member.start().wire().ok(records.create("/a"))
