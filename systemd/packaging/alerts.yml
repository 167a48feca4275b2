# Prometheus rules for quorumd's /metrics. Give each ensemble a job of its own, with a name that
# starts with "quorumfs".
groups:
  - name: quorumfs
    rules:
      - alert: QuorumFSNoLeader
        expr: max by (job) (quorumfs_is_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader, and takes no writes"

      - alert: QuorumFSTreesDiffer
        expr: digest_mismatches_count{job=~"quorumfs.*"} > 0
        labels: {severity: critical}
        annotations:
          summary: "The tree of {{ $labels.instance }} differs from the leader's"

      - alert: QuorumFSDiskFull
        expr: quorumfs_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is waiting for disk space"

      - alert: QuorumFSAllDown
        expr: max by (job) (up{job=~"quorumfs.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.job }} answers"

      - alert: QuorumFSMemberDown
        expr: up{job=~"quorumfs.*"} == 0 or quorumfs_serving == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, or cut off from its quorum"

      - alert: QuorumFSFollowerMissing
        expr: synced_followers{job=~"quorumfs.*"} + 1 < quorum_size
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A voter of {{ $labels.job }} is missing or behind"

      - alert: QuorumFSFrequentElections
        expr: max by (job) (increase(quorumfs_leader_changes_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader; check the network"

      - alert: QuorumFSDiskLow
        expr: quorumfs_disk_free_bytes < 2^30 + 4 * approximate_data_size
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little room for its log and snapshots"

      - alert: QuorumFSSlowDisk
        expr: histogram_quantile(0.99, rate(quorumfs_log_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over 250 ms"

      - alert: QuorumFSSlowRequests
        expr: histogram_quantile(0.99, rate(quorumfs_request_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} on {{ $labels.instance }} takes over 500 ms"

      - alert: QuorumFSClientsRefused
        expr: >
          increase(connection_rejected{job=~"quorumfs.*"}[5m])
          + increase(quorumfs_clients_over_limit_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns clients away at a limit; its log says which"

      - alert: QuorumFSFewDescriptors
        expr: open_file_descriptor_count{job=~"quorumfs.*"} > 0.8 * max_file_descriptor_count
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of file descriptors"
