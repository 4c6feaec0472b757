# docs/operate.md has an entry for each alert. The rules take the scrape jobs whose name holds
# "capstan".
groups:
  - name: capstan
    rules:
      - alert: CapstanDrainStuck
        expr: capstan_oldest_drain_age_seconds{job=~".*capstan.*"} > 30 * 60
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A node of {{ $labels.node_group }} has been leaving for more than 30 minutes.

      - alert: CapstanHoldTooOld
        expr: capstan_oldest_hold_age_seconds{job=~".*capstan.*"} > 2 * 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Capstan's {{ $labels.kind }} has blocked Cluster API for minutes, not seconds.

      # One failure backs off for 5 minutes and the next for 10, so this takes repeated failures.
      - alert: CapstanGroupBackingOff
        expr: capstan_group_backoff_seconds{job=~".*capstan.*"} > 0
        for: 8m
        labels:
          severity: warning
        annotations:
          summary: Scale-ups of {{ $labels.node_group }} keep failing.

      # One for each effect, whatever the reason. The range bridges the retries of a held group.
      - alert: CapstanGroupCannotGrow
        expr: |
          max_over_time(
            capstan_problems{effect="CannotGrow", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.node_group }} cannot grow ({{ $labels.reason }}).

      - alert: CapstanGroupCannotShrink
        expr: |
          max_over_time(
            capstan_problems{effect="CannotShrink", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.node_group }} cannot shrink ({{ $labels.reason }}).

      - alert: CapstanChoiceChanged
        expr: |
          max_over_time(
            capstan_problems{effect="ChoiceChanged", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: The expander lacks its input ({{ $labels.reason }}).

      - alert: CapstanMisconfigured
        expr: |
          max_over_time(
            capstan_problems{effect="Misconfigured", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: Capstan ignores or cannot read something ({{ $labels.reason }}).

      - alert: CapstanPodsWaiting
        expr: |
          max_over_time(
            capstan_problems{effect="PodWaiting", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: Pods have waited for a node for longer than one may take to come.

      - alert: CapstanClusterUnhealthy
        expr: |
          max_over_time(
            capstan_problems{effect="ClusterUnhealthy", job=~".*capstan.*"}[2m]
          ) > 0
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: More nodes are unready than the flags tolerate.

      - alert: CapstanViewStale
        expr: capstan_view_stale_seconds{job=~".*capstan.*"} > 3 * 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Capstan cannot see the cluster, so nothing is scaled.

      - alert: CapstanLogNearlyFull
        expr: |
          capstan_log_volume_available_bytes{job=~".*capstan.*"}
            / capstan_log_volume_size_bytes < 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Less than a tenth of the volume of Capstan's log is free.

      - alert: CapstanLogNotWritable
        expr: capstan_log_writable{job=~".*capstan.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Capstan cannot write its log, so nothing is scaled.

      - alert: CapstanNoLeader
        expr: |
          max by (namespace, job, cluster) (capstan_leader{job=~".*capstan.*"}) == 0
            or absent(capstan_leader{job=~".*capstan.*"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No Capstan replica is running and holding the Lease.

      # The range bridges the restarts of a controller that keeps crashing.
      - alert: CapstanStandbyLeading
        expr: |
          max by (namespace, job) (
            max_over_time(capstan_standing_in{job=~".*capstan.*"}[5m])
          ) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Capstan's controller is down, and its standby does the scaling.

      # A new Cluster has no Secret until its control plane is up, which takes a while.
      - alert: CapstanClusterNotAutoscaled
        expr: capstan_fleet_cluster_up{job=~".*capstan.*"} == 0
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: The fleet has no working controller for Cluster {{ $labels.cluster }}.
