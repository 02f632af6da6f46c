groups:
  - name: tejime-resources
    rules:
      - alert: TejimeResourceDown
        expr: tejime_resource_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use the database {{ $labels.resource }}, so no 2PC transaction there commits."
          action: >-
            Run "tejime resource list", which names the cause and the fix.
      - alert: TejimeBranchPreparedTooLong
        expr: tejime_resource_oldest_prepared_seconds > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A prepared branch in {{ $labels.resource }} has been holding its locks for minutes."
          action: >-
            Run "tejime resource list", and "tejime tx show" for the branch's transaction. Do not finish it with SQL, which can split the transaction.
      - alert: TejimeManyBranchesPrepared
        expr: tejime_resource_prepared_branches > 80
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Prepared branches are piling up in {{ $labels.resource }}."
          action: >-
            Look for applications that prepare and do not commit. PostgreSQL refuses more than max_prepared_transactions; keep this threshold below that.
      - alert: TejimeBranchUnexplained
        expr: tejime_resource_unexplained_branches > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The log cannot explain a prepared branch in {{ $labels.resource }}, which keeps its locks until an operator finishes it."
          action: >-
            Read its evidence in "tejime resource list", and finish it with "tejime resource resolve".
