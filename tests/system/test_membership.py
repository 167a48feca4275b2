"""Observers, reconfig, read-only mode, rolling restarts and peers' addresses."""

import re

import pytest
from kazoo.security import make_digest_acl_credential

from harness import records, wait_until
from harness.load import Workers, WriteLoad
from harness.records import Err, Event, EventType, Op, Request, buffer, int64
from harness.trees import agreed_tree

RECONFIG = {"reconfigEnabled": True, "standaloneEnabled": False,
            "DigestAuthenticationProvider.superDigest": make_digest_acl_credential("super", "word")}


def reconfig_request(joining=(), leaving=(), version=-1):
    lines = ",".join(f"server.{member.id}={member.server_spec}" for member in joining)
    ids = ",".join(str(member.id) for member in leaving)
    return Request(Op.RECONFIG, buffer(lines or None) + buffer(ids or None) + buffer(None)
                   + int64(version))


def administrator(member):
    client = member.wire()
    client.ok(records.auth("digest", "super:word"))
    return client


def reconfigure(member, **change):
    """Asks again while a joining member is still catching up."""
    client = administrator(member)

    def accepted():
        reply = client.call(reconfig_request(**change))
        assert reply.err in (Err.OK, Err.NEW_CONFIG_NO_QUORUM, Err.RECONFIG_IN_PROGRESS)
        return reply.value
    return wait_until(accepted, "the reconfig")[0].decode()


def roles_in(config):
    return {int(n): role for n, role in re.findall(r"^server\.(\d+)=.*:(\w+);", config, re.M)}


def test_an_observer_serves_but_does_not_vote(make_ensemble):
    ensemble = make_ensemble(3, observers=2)
    assert [ensemble[n].mode() for n in (4, 5)] == ["observer", "observer"]
    ensemble[4].wire().ok(records.create("/through-observer"))
    assert "/through-observer" in agreed_tree(ensemble)
    first, second = ensemble.followers()
    for member in (first, ensemble[4], ensemble[5]):
        member.kill()
    second.wire().ok(records.create("/two-of-three"))
    ensemble[4].start().wait_serving()
    ensemble[5].start().wait_serving()
    second.kill()
    wait_until(lambda: not any(member.mode() for member in ensemble), "service to stop")
    assert "/two-of-three" in agreed_tree(ensemble.start())


def test_the_config_node_lists_the_members(ensemble):
    data, stat = ensemble[1].wire().ok(records.get_data("/zookeeper/config"))
    lines = "".join(f"server.{member.id}={member.server_spec}\n" for member in ensemble)
    assert re.fullmatch(re.escape(lines) + "version=[0-9a-f]+", data.decode())
    assert stat.version == -1
    request = reconfig_request(leaving=[ensemble[3]])
    assert ensemble[1].wire().call(request).err == Err.RECONFIG_DISABLED


def test_a_reconfig_that_is_wrong_changes_nothing(make_ensemble):
    ensemble = make_ensemble(3, RECONFIG)
    leader, followers = ensemble.leader(), ensemble.followers()
    client = administrator(leader)
    before = client.ok(records.get_data("/zookeeper/config"))
    absent = [ensemble.add_member() for _ in range(3)]
    for request, error in ((reconfig_request(leaving=followers[:1], version=7), Err.BAD_VERSION),
                           (reconfig_request(leaving=[leader, *followers]), Err.BAD_ARGUMENTS),
                           (reconfig_request(joining=absent), Err.NEW_CONFIG_NO_QUORUM)):
        assert client.call(request).err == error
    assert leader.wire().call(reconfig_request(leaving=followers[:1])).err == Err.NO_AUTH
    assert client.ok(records.get_data("/zookeeper/config")) == before


def test_a_leader_with_writes_to_execute_reports_its_own_removal(make_ensemble):
    ensemble = make_ensemble(3, RECONFIG)
    leader, followers = ensemble.leader(), ensemble.followers()
    writes = [records.set_data("/", bytes(10_000))] * 100
    writers = [follower.wire() for follower in followers]
    with Workers(lambda writer=writer: writer.all_ok(writes) for writer in writers):
        config = reconfigure(followers[0], leaving=[leader])
    assert roles_in(config).keys() == {follower.id for follower in followers}


def test_every_member_is_replaced_under_load(make_ensemble):
    ensemble = make_ensemble(3, RECONFIG)
    originals = list(ensemble)
    newcomers = [ensemble.add_member() for _ in range(3)]
    current = list(originals)
    with WriteLoad(ensemble) as load:
        for old, new in zip(originals, newcomers):
            load.wait_for_progress()
            new.config = {f"server.{m.id}": None for m in ensemble if m not in [*current, new]}
            new.start()
            watcher = current[-1].wire()
            watcher.all_ok([records.sync(), records.get_data("/zookeeper/config", watch=True)])
            config = reconfigure(current[-1], joining=[new], leaving=[old])
            current = [*current[1:], new]
            assert roles_in(config) == {member.id: "participant" for member in current}
            assert watcher.next_event() == Event(EventType.DATA_CHANGED, "/zookeeper/config")
            new.wait_serving()
            load.wait_for_progress()
            old.kill()
            ensemble.leader(among=current)
        # Their zoo.cfg files were written for members that are now gone.
        ensemble.kill()
        for member in newcomers:
            member.start()
        load.wait_for_progress()
    load.assert_nothing_lost(newcomers)
    for member in newcomers:
        [name] = re.findall(r"^dynamicConfigFile=(.*)", member.config_path.read_text(), re.M)
        assert roles_in((member.directory / name).read_text()).keys() == {4, 5, 6}


def test_a_leader_becomes_an_observer_and_an_observer_a_voter(make_ensemble):
    ensemble = make_ensemble(3, RECONFIG, observers=1)
    leader, followers = ensemble.leader(), ensemble.followers()
    with WriteLoad(ensemble) as load:
        leader.role, ensemble[4].role = "observer", "participant"
        reconfigure(followers[0], joining=[leader, ensemble[4]])
        wait_until(lambda: leader.mode() == "observer", "the leader to observe")
        load.wait_for_progress()
        followers[0].kill()
        load.wait_for_progress()
    load.assert_nothing_lost(ensemble.running())


def test_read_only_mode(make_ensemble):
    ensemble = make_ensemble(3, {"readonlymode.enabled": True, "localSessionsEnabled": True})
    survivor = ensemble[1]
    earlier = survivor.wire()
    earlier.ok(records.create("/kept", b"value"))
    ensemble[2].kill()
    ensemble[3].kill()
    wait_until(lambda: survivor.four_letter_word("isro") == "ro", "read-only mode")
    assert survivor.mode() == "read-only"
    for options in ({}, {"read_only": True, **earlier.session}):
        with pytest.raises(ConnectionError):
            survivor.wire(**options)
    client = survivor.wire(read_only=True)
    assert client.read_only and client.ok(records.get_data("/kept"))[0] == b"value"
    for request in (records.create("/new"), records.delete("/kept"), records.sync(),
                    records.multi(records.check("/kept"))):
        assert client.call(request).err == Err.NOT_READ_ONLY
    ensemble[2].start()
    assert client.wait_closed() == []
    wait_until(lambda: survivor.four_letter_word("isro") == "rw", "the quorum")
    survivor.wire(**earlier.session).ok(records.create("/new"))


def test_stopping_the_leader_fails_no_write_at_the_other_members(ensemble):
    ensemble[1].wire().ok(records.create("/counter"))
    versions = []
    for _ in range(4):
        leader = ensemble.leader()
        clients = [member.wire() for member in ensemble.followers()]
        write = records.set_data("/counter", b"")

        def wait_for_writes():
            goal = len(versions) + 300
            wait_until(lambda: len(versions) >= goal, "more writes")

        with Workers(lambda client=client: versions.extend(
                stat.version for stat in client.all_ok([write] * 8)) for client in clients):
            wait_for_writes()
            assert leader.stop() == 0
            wait_for_writes()
            leader.start().wait_serving()
    assert sorted(versions) == list(range(1, len(versions) + 1))


def test_a_rolling_restart_leaves_no_write_unanswered(ensemble):
    with WriteLoad(ensemble) as load:
        for member in [*ensemble, *ensemble]:
            load.wait_for_progress()
            assert member.stop() == 0
            member.start().wait_serving()
    load.assert_nothing_lost(ensemble)
    tree = agreed_tree(ensemble, "/load")
    assert [path for path in load.unanswered if path in tree] == [], "applied but never answered"


def test_ipv6(make_ensemble):
    ensemble = make_ensemble(3, host="::1")
    client = ensemble.followers()[0].wire()
    client.all_ok([records.create("/six", acl=[(31, "ip", "::1")]), records.set_data("/six", b"6")])
    assert f"server.1={ensemble[1].server_spec}" in client.ok(
        records.get_data("/zookeeper/config"))[0].decode()
    ensemble.leader().kill()
    assert ensemble.leader().client().get("/six")[0] == b"6"


def test_peer_names_are_resolved_anew(network, make_ensemble, tmp_path):
    """Each member sees a private /etc/hosts, on a network from which no DNS server is reached."""
    ensemble = network.place(make_ensemble(3, start=False))
    hosts = tmp_path / "hosts"

    def publish(addresses):
        hosts.write_text("".join(f"{address} peer{n}.test\n" for n, address in addresses.items()))

    for member in ensemble:
        ensemble.config[f"server.{member.id}"] = member.server_spec.replace(
            member.host, f"peer{member.id}.test", 1)
        member.launcher = [*member.launcher, "unshare", "--mount", "sh", "-c",
                           'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    addresses = {member.id: member.host for member in ensemble}
    publish({1: addresses[1]})
    ensemble[1].start()
    publish({1: addresses[1], 2: addresses[2], 3: "10.77.0.99"})
    ensemble[2].start()
    ensemble.leader().wire().ok(records.create("/two"))
    publish(addresses)
    assert "/two" in agreed_tree(ensemble.start())
