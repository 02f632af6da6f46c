rule_files:
  - relay-alerts.yml
evaluation_interval: 1m

tests:
  - name: a short outage and a takeover raise nothing
    interval: 1m
    input_series:
      - {series: 'tejime_relay_active{job="shop",instance="a"}', values: 1 0x19}
      - {series: 'tejime_relay_active{job="shop",instance="b"}', values: 0 0 1x18}
      - {series: 'tejime_relay_dependency_up{job="shop",instance="b",dependency="sink"}', values: 1x4 0x3 1x12}
      - {series: 'tejime_relay_lag_seconds{job="shop",instance="b"}', values: 0x4 60+60x3 0x12}
      - {series: 'tejime_relay_parked_events{job="shop",instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: each fault raises its own alert, once per outbox
    interval: 1m
    input_series:
      - {series: 'tejime_relay_parked_events{job="a",instance="1"}', values: 2x10}
      - {series: 'tejime_relay_parked_events{job="a",instance="2"}', values: 2x10}
      - {series: 'tejime_relay_lag_seconds{job="b",instance="1"}', values: 0+60x10}
      - {series: 'tejime_relay_dependency_up{job="c",instance="1",dependency="database"}', values: 0x10}
      - {series: 'tejime_relay_active{job="d",instance="1"}', values: 0x10}
    promql_expr_test:
      - expr: sum by (alertname, job, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="TejimeRelayEventsParked",job="a",severity="critical"}'}
          - {value: 1, labels: '{alertname="TejimeRelayLagging",job="b",severity="warning"}'}
          - {value: 1, labels: '{alertname="TejimeRelayDependencyDown",job="c",severity="warning"}'}
          - {value: 1, labels: '{alertname="TejimeRelayNoneActive",job="d",severity="critical"}'}
