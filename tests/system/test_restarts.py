"""Restarts with other server lines than before, and ensembles of two."""

import os

import pytest

from harness import free_port, records, wait_until
from harness.trees import agreed_tree


def restart_with_new_config(ensemble):
    ensemble.close_clients()
    ensemble.stop()
    for member in ensemble:
        member.write_config()
    return ensemble.start()


@pytest.mark.parametrize("was_standalone", [True, False])
def test_one_server_grows_into_three(make_ensemble, was_standalone):
    ensemble = make_ensemble(1, start=False)
    first = ensemble[1]
    if not was_standalone:
        first.config = {"standaloneEnabled": False, "server.1": first.server_spec}
    first.start().wait_serving().wire().ok(records.create("/old"))
    first.stop()
    newcomers = [ensemble.add_member(), ensemble.add_member()]
    first.write_config()
    first.start()
    # One at a time: two empty members that have not heard of the first would found their own.
    for member in newcomers:
        member.start().wait_serving()
    assert "/old" in agreed_tree(ensemble)
    first.kill()
    ensemble.leader().wire().ok(records.set_data("/old", b"new"))


@pytest.mark.parametrize("wipe_leader", [True, False])
def test_one_of_two_members_is_repaired_from_the_other(make_ensemble, wipe_leader):
    ensemble = make_ensemble(2)
    ensemble[1].wire().ok(records.create("/old"))
    victim = ensemble.leader() if wipe_leader else ensemble.followers()[0]
    victim.kill()
    victim.wipe()
    ensemble.start()
    assert "/old" in agreed_tree(ensemble)
    victim.wire().ok(records.create("/new"))


@pytest.mark.parametrize("was_dynamic", [True, False])
def test_all_ports_change(make_ensemble, was_dynamic):
    ensemble = make_ensemble(3, {"reconfigEnabled": was_dynamic})
    ensemble[1].wire().ok(records.create("/old"))
    ensemble.stop()
    for member in ensemble:
        member.client_port, member.quorum_port = free_port(), free_port()
    if was_dynamic:
        ensemble[1].write_config()
        ensemble[1].spawn()
        wait_until(lambda: "once with reconfigEnabled=false" in ensemble[1].log(), "the advice")
    for is_dynamic in False, True:
        ensemble.config["reconfigEnabled"] = is_dynamic
        client = restart_with_new_config(ensemble)[2].wire()
        client.ok(records.exists("/old"))
        config = client.ok(records.get_data("/zookeeper/config"))[0].decode()
        assert all(member.server_spec in config for member in ensemble)


def test_a_member_catches_up_through_a_wide_window(make_ensemble):
    ensemble = make_ensemble(3, {"replicationWindowBytes": 64 << 20})
    ensemble.followers()[0].kill()
    writer = ensemble.leader().wire()
    writer.all_ok(records.create(f"/{number}", os.urandom(500000)) for number in range(30))
    assert "/29" in agreed_tree(ensemble.start())
