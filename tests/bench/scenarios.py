"""The measurements that need more than one run of the load generator. Each gives its figures."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import ZOOKEEPER, WireClient, four_letter_word, records, wait_until
from rig import LoadFailed, Rig

UNTIL_STOPPED = {"warm_up_ms": 0, "duration_ms": 3_600_000}
SETTLE_SECONDS = 0.5
SLOW_SYNC_MS = 5
FULL_LOAD_IN_FLIGHT = 30 * 64


def memory(rig: Rig) -> list[float]:
    time.sleep(SETTLE_SECONDS)
    filled = rig.resident_mib()
    rig.run("churn", reuse=1, **rig.tree)
    time.sleep(SETTLE_SECONDS)
    return [filled, rig.resident_mib()]


def slowest_write_in_snapshot(rig: Rig) -> list[float]:
    """Writes until a snapshot has been begun and finished."""
    data_dir = rig.ensemble.leader().data_dir
    # The end of one that the filling began would pass for a whole one.
    time.sleep(SETTLE_SECONDS)
    wait_until(lambda: not list(data_dir.glob("partial-0*")), "the filling's snapshots", 120)
    earlier = _snapshots(data_dir)
    with rig.running("set", in_flight=8, **UNTIL_STOPPED) as load:
        load.wait_measuring()
        wait_until(lambda: _snapshots(data_dir) - earlier or not load.running, "a snapshot", 120)
        if rig.product == ZOOKEEPER:  # It writes under the final name.
            for snapshot in _snapshots(data_dir) - earlier:
                while time.time() - snapshot.stat().st_mtime < SETTLE_SECONDS:
                    time.sleep(SETTLE_SECONDS)
        return [load.stop()[0]["slowest_ms"]]


def restart(rig: Rig) -> list[float]:
    """From launching the process until a new session has read from it."""
    member = rig.ensemble.leader()
    times = []
    for _ in range(rig.pace.repeats):
        member.stop()
        times.append(_seconds_until_read(member))
    rig.run("scan", reuse=1, **rig.tree)
    return [statistics.median(times) * 1000]


def gap_after_kill(rig: Rig) -> list[float]:
    return _median_gap(rig, lambda leader: leader.kill(), lambda leader: leader.spawn())


def gap_after_pause(rig: Rig) -> list[float]:
    return _median_gap(rig, lambda leader: leader.pause(), lambda leader: leader.resume())


def elections_under_load(rig: Rig) -> list[float]:
    before = rig.epoch_at(rig.ensemble.leader())
    for workload in ("set", "mixed", "get", "multi"):
        rig.run(workload, warm_up_ms=0, duration_ms=rig.scaled(600_000 // 4))
    return [rig.epoch_at(rig.ensemble.leader()) - before]


def slow_disk(rig: Rig) -> list[float]:
    alone = rig.run("set", connections=1, in_flight=1, nodes=1, parents=1)[0]["median_ms"]
    if alone < SLOW_SYNC_MS:
        raise LoadFailed(f"a write took only {alone} ms: it was not synced, or not slowed")
    rate = rig.run("set")[0]["per_second"]
    ceiling = FULL_LOAD_IN_FLIGHT * 1000 / SLOW_SYNC_MS
    return [rate, 100 * rate / ceiling, rig.run("lock")[0]["per_second"]]


def many_children(rig: Rig) -> list[float]:
    listing = rig.run("children", reuse=1, connections=1, in_flight=1, **rig.tree)
    return [rig.filling["per_second"], listing[0]["median_ms"]]


def many_watches(rig: Rig) -> list[float]:
    return [phase["per_second"] for phase in rig.run("watches", reuse=1, **rig.tree)]


def many_nodes(rig: Rig) -> list[float]:
    resident = rig.resident_mib()
    reads = rig.run("get")[0]["per_second"]
    return [rig.filling["per_second"], reads, resident, *restart(rig)]


def catch_up(rig: Rig) -> list[float]:
    """An emptied follower starts while the other two take writes."""
    leader, (steady, newcomer) = rig.ensemble.leader(), rig.ensemble.followers()
    newcomer.kill()
    newcomer.wipe()
    with rig.running("set", [leader, steady], in_flight=8, **UNTIL_STOPPED) as load:
        load.wait_measuring()
        seconds = _seconds_until_read(newcomer)
        load.stop()
    rig.run("scan", members=[newcomer], reuse=1, **rig.tree)
    return [seconds * 1000]


def _median_gap(rig: Rig, strike: Callable[[Any], Any], heal: Callable[[Any], Any]) -> list[float]:
    """The longest time without an acknowledged write, for a client of the surviving members."""
    gaps = []
    for _ in range(rig.pace.repeats):
        leader, survivors = rig.ensemble.leader(), rig.ensemble.followers()
        deposed_in = rig.epoch_at(leader)
        with rig.running("failover", survivors, keep=1, **UNTIL_STOPPED) as load:
            load.wait_measuring()
            time.sleep(SETTLE_SECONDS)
            strike(leader)
            rig.ensemble.leader(among=survivors)
            time.sleep(SETTLE_SECONDS)
            gaps.append(load.stop()[0]["slowest_ms"])
        heal(leader)
        try:
            leader.wait_serving()  # It gives the exit status of one that has died.
            wait_until(lambda: rig.epoch_at(leader) > deposed_in, "the old leader to rejoin")
        except AssertionError as failure:
            raise LoadFailed(f"{failure}: {leader.log()[-1000:]}") from failure
    return [statistics.median(gaps)]


def _seconds_until_read(member: Any) -> float:
    def serving() -> bool:
        try:
            # ZooKeeper may never answer a connection that comes just as it starts.
            return "Mode: " in four_letter_word(member.endpoint, "srvr", timeout=0.1)
        except OSError:
            return False

    begun = time.monotonic()
    member.spawn()
    while not serving():
        if not member.running or time.monotonic() - begun > 300:
            raise LoadFailed(f"{member} does not come up: {member.log()[-500:]}")
        time.sleep(0.005)
    with WireClient(member.endpoint) as client:
        client.ok(records.exists("/tree"))
    return time.monotonic() - begun


def _snapshots(data_dir: Path) -> set[Path]:
    return {path for path in data_dir.rglob("snapshot*") if path.suffix != ".tmp"}
