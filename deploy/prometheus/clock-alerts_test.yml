rule_files:
  - clock-alerts.yml
evaluation_interval: 15s

tests:
  - name: a takeover raises nothing
    interval: 15s
    input_series:
      - {series: 'true_time_is_available{instance="a"}', values: 1 0 1x80}
      - {series: 'true_time_interval_uncertainty{instance="a"}', values: 0.0001 0.007 0.0001x80}
      - {series: 'true_time_epoch{instance="a"}', values: 1 2x80}
      - {series: 'true_time_wall_offset_seconds{instance="a"}', values: 0 9x80}
      - {series: 'sla_tester_violation_count{instance="a",kind="disagreement"}', values: 3x80}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: each fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'true_time_is_available{instance="a"}', values: 0x12}
      - {series: 'true_time_interval_uncertainty{instance="b"}', values: 0.003x12}
      - {series: 'sla_tester_violation_count{instance="c",kind="disagreement"}', values: 0x8 1x3}
      - {series: 'sla_tester_violation_count{instance="d",kind="suspend"}', values: 0x8 1x3}
      - {series: 'true_time_epoch{instance="e"}', values: 1+1x12}
      - {series: 'true_time_wall_offset_seconds{instance="f"}', values: -60x12}
    promql_expr_test:
      - expr: sum by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: '{alertname="TejimeTimeUnavailable",instance="a",severity="critical"}'}
          - {value: 1, labels: '{alertname="TejimeTimeUncertain",instance="b",severity="warning"}'}
          - {value: 1, labels: '{alertname="TejimeClockBoundBroken",instance="c",severity="critical"}'}
          - {value: 1, labels: '{alertname="TejimeClockDisturbed",instance="d",severity="warning"}'}
          - {value: 1, labels: '{alertname="TejimeTimePrimaryFlapping",instance="e",severity="warning"}'}
          - {value: 1, labels: '{alertname="TejimeTimeFarFromWallClock",instance="f",severity="warning"}'}
