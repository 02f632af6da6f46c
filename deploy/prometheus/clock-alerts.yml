groups:
  - name: tejime-clock
    rules:
      - alert: TejimeTimeUnavailable
        expr: true_time_is_available == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot tell cluster time, so its commits wait."
          action: >-
            Run "tejime time status" for the host, which names the cause. Check the store, UDP to the nodes' ports, and the cluster secret.
      - alert: TejimeTimeUncertain
        expr: true_time_interval_uncertainty > 0.002
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Epsilon on {{ $labels.instance }} is above 2 ms, which slows its commits."
          action: >-
            Look at the round trip to the primary, at packet loss and at CPU starvation. If the hosts are far apart by design, raise this threshold.
      - alert: TejimeClockBoundBroken
        expr: increase(sla_tester_violation_count{kind="disagreement"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "Two time samples on {{ $labels.instance }} exclude each other, so timestamps may have been out of order."
          action: >-
            If one host reports it, stop that host; if all followers do, stop the primary. Look for a paused or migrated VM, or a changed clock source in dmesg.
      - alert: TejimeClockDisturbed
        expr: increase(sla_tester_violation_count{kind!="disagreement"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The clock tester on {{ $labels.instance }} saw: {{ $labels.kind }}."
          action: >-
            For suspend and migration, the host has already resynchronized. For rate and wall_step, check its time service, then its hypervisor. For pause, check CPU limits and swapping.
      - alert: TejimeTimePrimaryFlapping
        expr: changes(true_time_epoch[15m]) > 4
        labels:
          severity: warning
        annotations:
          summary: "The time primary keeps changing, as seen from {{ $labels.instance }}."
          action: >-
            A primary is replaced when it writes nothing for 1.5 s. Check the store's write latency, and whether nodes are restarting.
      - alert: TejimeTimeFarFromWallClock
        expr: abs(true_time_wall_offset_seconds) > 15
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Cluster time and the wall clock of {{ $labels.instance }} differ by more than 15 s."
          action: >-
            Order is not affected. Fix NTP on the host and on the primary. If cluster time lags on every host, see "UTC" in docs/clock.md.
