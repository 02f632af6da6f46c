# Every relay of one outbox reports the same backlog, so give each outbox a job of its own.
# The relays inside one node differ by the label "relay".
groups:
  - name: tejime-relay
    rules:
      - alert: TejimeRelayEventsParked
        expr: max by (job, relay) (tejime_relay_parked_events) > 0
        labels:
          severity: critical
        annotations:
          summary: "The outbox of {{ $labels.job }} has parked events, and their keys wait."
          action: >-
            Run "tejime relay list" for the sink's error. Mend the cause and run "tejime relay replay", or else "tejime relay drop".
      - alert: TejimeRelayLagging
        expr: max by (job, relay) (tejime_relay_lag_seconds) > 300
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "An event of {{ $labels.job }} has waited for over five minutes."
          action: >-
            Run "tejime relay list" for an event that holds up its key. If there is none, the sink is slow: raise --concurrency or use more keys.
      - alert: TejimeRelayDependencyDown
        expr: tejime_relay_dependency_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.dependency }} of the relay {{ $labels.instance }} has been failing for five minutes."
          action: >-
            The relay's log has the first error. Events wait in the outbox and go by themselves once it is mended.
      - alert: TejimeRelayNoneActive
        expr: max by (job, relay) (tejime_relay_active) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No relay of {{ $labels.job }} delivers events."
          action: >-
            Check that the relays can write to tejime_outbox_lease, and that no relay outside this job holds it.
