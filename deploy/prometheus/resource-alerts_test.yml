rule_files:
  - resource-alerts.yml
evaluation_interval: 15s

tests:
  - name: a restart and a burst raise nothing
    interval: 15s
    input_series:
      - {series: 'tejime_resource_up{resource="a"}', values: 1 0 0 1x40}
      - {series: 'tejime_resource_oldest_prepared_seconds{resource="a"}', values: 0 15 30 45 60 0x40}
      - {series: 'tejime_resource_prepared_branches{resource="a"}', values: 5 90 90 5x40}
      - {series: 'tejime_resource_unexplained_branches{resource="a"}', values: 0x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[10m])
        eval_time: 10m
        exp_samples: []

  - name: each fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'tejime_resource_up{resource="a"}', values: 0x8}
      - {series: 'tejime_resource_oldest_prepared_seconds{resource="b"}', values: 0+60x8}
      - {series: 'tejime_resource_prepared_branches{resource="c"}', values: 95x8}
      - {series: 'tejime_resource_unexplained_branches{resource="d"}', values: 1x8}
    promql_expr_test:
      - expr: sum by (alertname, resource) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TejimeResourceDown", resource="a"}', value: 1}
          - {labels: '{alertname="TejimeBranchPreparedTooLong", resource="b"}', value: 1}
          - {labels: '{alertname="TejimeManyBranchesPrepared", resource="c"}', value: 1}
          - {labels: '{alertname="TejimeBranchUnexplained", resource="d"}', value: 1}
