"""The alert rules name real metrics, are quiet when all is well, and fire for their faults."""

import json
import re
import subprocess
import urllib.request

from harness import ROOT, free_port

RULES = ROOT / "systemd/packaging/alerts.yml"
SYNCS = "quorumfs_log_sync_duration_seconds_bucket"
REQUESTS = "quorumfs_request_duration_seconds_bucket"

# Values are in promtool's notation: a start, and a step for each of 30 minutes.
HEALTHY = {
    "up": "1+0", "quorumfs_is_leader": "1+0", "quorumfs_serving": "1+0",
    "digest_mismatches_count": "0+0", "quorumfs_disk_full": "0+0", "synced_followers": "2+0",
    "quorum_size": "3+0", "quorumfs_leader_changes_total": "9+0",
    "quorumfs_disk_free_bytes": "9000000000+0", "approximate_data_size": "1000+0",
    "connection_rejected": "4+0", "quorumfs_clients_over_limit_total": "0+0",
    "open_file_descriptor_count": "50+0", "max_file_descriptor_count": "1024+0",
    **{f"{name}:{bound}": "0+100" for name in (SYNCS, REQUESTS) for bound in (0.01, 1, "+Inf")},
}
FAULTS = [
    ({}, []),
    ({"up": "0+0"}, ["AllDown", "MemberDown"]),
    ({"quorumfs_is_leader": "0+0"}, ["NoLeader"]),
    ({"quorumfs_serving": "0+0"}, ["MemberDown"]),
    ({"digest_mismatches_count": "1+0"}, ["TreesDiffer"]),
    ({"quorumfs_disk_full": "1+0"}, ["DiskFull"]),
    ({"synced_followers": "1+0"}, ["FollowerMissing"]),
    ({"quorumfs_leader_changes_total": "0+1"}, ["FrequentElections"]),
    ({"approximate_data_size": "3000000000+0"}, ["DiskLow"]),
    ({f"{SYNCS}:0.01": "0+50"}, ["SlowDisk"]),
    ({f"{REQUESTS}:0.01": "0+50"}, ["SlowRequests"]),
    ({"connection_rejected": "0+1"}, ["ClientsRefused"]),
    ({"open_file_descriptor_count": "1000+0"}, ["FewDescriptors"]),
]


def promtool(*words):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def series(key, values):
    name, _, bound = key.partition(":")
    return {"series": f'{name}{{job="quorumfs",instance="a",le="{bound}"}}'.replace(',le=""', ""),
            "values": f"{values}x30"}


def test_each_fault_raises_its_alerts_and_no_other(tmp_path):
    promtool("check", "rules", RULES)
    assert ({alert for _, alerts in FAULTS for alert in alerts}
            == set(re.findall(r"alert: QuorumFS(\w+)", RULES.read_text())))
    tests = [{
        "interval": "1m",
        "input_series": [series(*item) for item in {**HEALTHY, **fault}.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "25m",
            "exp_samples": [{"labels": f'{{alertname="QuorumFS{alert}"}}', "value": 1}
                            for alert in alerts]}],
    } for fault, alerts in FAULTS]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")


def test_a_leader_exports_every_metric_that_the_rules_use(make_ensemble):
    ensemble = make_ensemble(3, {"admin.enableServer": True}, start=False)
    for member in ensemble:
        member.config["admin.serverPort"] = free_port()
    port = ensemble.start().leader().config["admin.serverPort"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as page:
        exported = set(re.findall(r"^\w+", page.read().decode(), re.M))
    assert {key.partition(":")[0] for key in HEALTHY} - exported == {"up"}
