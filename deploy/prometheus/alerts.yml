# No rule depends on the name of the job that scrapes the server.
groups:
  - name: shardplan
    rules:
      - alert: ShardplanDown
        expr: absent(shardplan_build_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica can be scraped.

      - alert: ShardplanRestarting
        expr: changes(process_start_time_seconds[30m]) > 2 and on (instance) shardplan_build_info
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. See whether it runs out of memory."

      - alert: ShardplanInternalErrors
        expr: |
          sum by (grpc_method) (increase(
            grpc_server_handled_total{grpc_service="shardplan.v1.Planner", grpc_code="Internal"}[10m]
          )) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.grpc_method }} met a bug. The log names the caller."

      - alert: ShardplanOverloaded
        expr: |
          sum by (reason) (rate(shardplan_refused_total[5m]))
            / ignoring (reason) group_left
          sum(rate(grpc_server_started_total{grpc_service="shardplan.v1.Planner"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of calls are refused with {{ $labels.reason }}. Add replicas.

      - alert: ShardplanCallsWait
        expr: histogram_quantile(0.9, sum by (le) (rate(shardplan_queue_wait_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A tenth of calls wait over a second to be planned. Add replicas.

      - alert: ShardplanReleasesDiffer
        expr: count(count by (version) (shardplan_build_info)) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Replicas run different releases, so ranks may get different plans.
