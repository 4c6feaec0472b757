# For `promtool test rules`. Each alert is quiet in the healthy case beside the one that fires.
rule_files: [../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: capstan_oldest_drain_age_seconds{job="capstan", node_group="stuck"}
        values: 0+60x40
      - series: capstan_oldest_drain_age_seconds{job="capstan", node_group="slow"}
        values: 0+60x20 0+60x20
    alert_rule_test:
      - {alertname: CapstanDrainStuck, eval_time: 29m}
      - alertname: CapstanDrainStuck
        eval_time: 33m
        exp_alerts:
          - exp_labels: {severity: warning, job: capstan, node_group: stuck}
            exp_annotations:
              summary: A node of stuck has been leaving for more than 30 minutes.

  - interval: 1m
    input_series:
      - series: capstan_oldest_hold_age_seconds{job="capstan", kind="pause"}
        values: 0+60x10
      - series: capstan_oldest_hold_age_seconds{job="capstan", kind="hook"}
        values: 3+0x10
      - series: capstan_view_stale_seconds{job="capstan"}
        values: 0+60x10
      - series: capstan_view_stale_seconds{job="other-capstan"}
        values: 0 60 120 0 60 120 0
    alert_rule_test:
      - {alertname: CapstanHoldTooOld, eval_time: 2m}
      - alertname: CapstanHoldTooOld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan, kind: pause}
            exp_annotations:
              summary: Capstan's pause has blocked Cluster API for minutes, not seconds.
      - alertname: CapstanViewStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan}
            exp_annotations:
              summary: Capstan cannot see the cluster, so nothing is scaled.

  - interval: 1m
    input_series:
      - series: capstan_group_backoff_seconds{job="capstan", node_group="once"}
        values: 300-60x5 0+0x15
      - series: capstan_group_backoff_seconds{job="capstan", node_group="twice"}
        values: 300-60x5 600-60x10
    alert_rule_test:
      - {alertname: CapstanGroupBackingOff, eval_time: 9m}
      - alertname: CapstanGroupBackingOff
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: capstan, node_group: twice}
            exp_annotations:
              summary: Scale-ups of twice keep failing.

  # A log at its size limit leaves about a fifth of the chart's volume free, which is no alarm.
  - interval: 1m
    input_series:
      - {series: 'capstan_log_volume_size_bytes{job="capstan"}', values: 100+0x40}
      - {series: 'capstan_log_volume_available_bytes{job="capstan"}', values: 20+0x15 5+0x25}
      - {series: 'capstan_log_writable{job="capstan"}', values: 1+0x30 0+0x10}
    alert_rule_test:
      - {alertname: CapstanLogNearlyFull, eval_time: 15m}
      - {alertname: CapstanLogNotWritable, eval_time: 30m}
      - alertname: CapstanLogNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: capstan}
            exp_annotations:
              summary: Less than a tenth of the volume of Capstan's log is free.
      - alertname: CapstanLogNotWritable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan}
            exp_annotations:
              summary: Capstan cannot write its log, so nothing is scaled.

  # A leader beside a standby, then the standby alone, then nobody.
  - interval: 1m
    input_series:
      - {series: 'capstan_leader{job="capstan", namespace="a", pod="0"}', values: 1+0x15 stale}
      - {series: 'capstan_leader{job="capstan", namespace="a", pod="1"}', values: 0+0x30 stale}
    alert_rule_test:
      - {alertname: CapstanNoLeader, eval_time: 15m}
      - alertname: CapstanNoLeader
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan, namespace: a}
            exp_annotations:
              summary: No Capstan replica is running and holding the Lease.
      - alertname: CapstanNoLeader
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Capstan replica is running and holding the Lease.

  # One standby bridges a slow restart. Another keeps handing back to a controller that crashes.
  - interval: 1m
    input_series:
      - {series: 'capstan_standing_in{job="capstan", namespace="a"}', values: 1+0x3 stale}
      - series: capstan_standing_in{job="capstan", namespace="b"}
        values: 1+0x4 stale 1+0x4 stale 1+0x4 stale 1+0x4
    alert_rule_test:
      - {alertname: CapstanStandbyLeading, eval_time: 14m}
      - alertname: CapstanStandbyLeading
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: capstan, namespace: b}
            exp_annotations:
              summary: Capstan's controller is down, and its standby does the scaling.

  # In a fleet, one Cluster has no controller and another stands by, while a third is served.
  - interval: 1m
    input_series:
      - {series: 'capstan_fleet_cluster_up{job="capstan", cluster="t/broken"}', values: 0+0x30}
      - {series: 'capstan_leader{job="capstan", cluster="t/standby"}', values: 0+0x30}
      - {series: 'capstan_leader{job="capstan", cluster="t/served"}', values: 1+0x30}
    alert_rule_test:
      - {alertname: CapstanClusterNotAutoscaled, eval_time: 15m}
      - alertname: CapstanClusterNotAutoscaled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan, cluster: t/broken}
            exp_annotations:
              summary: The fleet has no working controller for Cluster t/broken.
      - alertname: CapstanNoLeader
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: capstan, cluster: t/standby}
            exp_annotations:
              summary: No Capstan replica is running and holding the Lease.

  - interval: 1m
    input_series:
      - series: capstan_problems{job="capstan", effect="CannotGrow", reason="ReplicasContested", node_group="a"}
        values: 1 1 stale 1 1 stale 1
      - series: capstan_problems{job="capstan", effect="CannotShrink", reason="PoolWithoutMachines", node_group="a"}
        values: 1+0x6
      - series: capstan_problems{job="capstan", effect="ChoiceChanged", reason="PrioritiesMissing"}
        values: 1+0x6
      - series: capstan_problems{job="capstan", effect="Misconfigured", reason="NoNodeGroups"}
        values: 1+0x6
      - series: capstan_problems{job="capstan", effect="PodWaiting", reason="PendingTooLong"}
        values: 1+0x6
      - series: capstan_problems{job="capstan", effect="ClusterUnhealthy", reason="TooManyUnready"}
        values: 1+0x6
      - series: capstan_problems{job="capstan", effect="CannotGrow", reason="Paused", node_group="brief"}
        values: 1 1 stale
    alert_rule_test:
      - {alertname: CapstanGroupCannotGrow, eval_time: 3m}
      - alertname: CapstanGroupCannotGrow
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: CannotGrow, reason: ReplicasContested, node_group: a}
            exp_annotations:
              summary: Group a cannot grow (ReplicasContested).
      - {alertname: CapstanGroupCannotShrink, eval_time: 3m}
      - alertname: CapstanGroupCannotShrink
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: CannotShrink, reason: PoolWithoutMachines, node_group: a}
            exp_annotations:
              summary: Group a cannot shrink (PoolWithoutMachines).
      - {alertname: CapstanChoiceChanged, eval_time: 3m}
      - alertname: CapstanChoiceChanged
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: ChoiceChanged, reason: PrioritiesMissing}
            exp_annotations:
              summary: The expander lacks its input (PrioritiesMissing).
      - {alertname: CapstanMisconfigured, eval_time: 3m}
      - alertname: CapstanMisconfigured
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: Misconfigured, reason: NoNodeGroups}
            exp_annotations:
              summary: Capstan ignores or cannot read something (NoNodeGroups).
      - {alertname: CapstanPodsWaiting, eval_time: 3m}
      - alertname: CapstanPodsWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: PodWaiting, reason: PendingTooLong}
            exp_annotations:
              summary: Pods have waited for a node for longer than one may take to come.
      - {alertname: CapstanClusterUnhealthy, eval_time: 3m}
      - alertname: CapstanClusterUnhealthy
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: capstan, effect: ClusterUnhealthy, reason: TooManyUnready}
            exp_annotations:
              summary: More nodes are unready than the flags tolerate.
