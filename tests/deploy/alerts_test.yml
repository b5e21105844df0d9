# Each alert stays quiet on the near side of its threshold, and fires on the other.
rule_files:
  - ../../deploy/prometheus/alerts.yml

tests:
  - name: the last replica goes
    interval: 1m
    input_series:
      - series: shardplan_build_info{instance="a", version="1"}
        values: 1x10 stale
    alert_rule_test:
      - {eval_time: 12m, alertname: ShardplanDown}
      - eval_time: 14m
        alertname: ShardplanDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica can be scraped.}

  - name: a replica and another program restart three times
    interval: 1m
    input_series:
      - series: shardplan_build_info{instance="a", version="1"}
        values: 1x30
      - series: process_start_time_seconds{instance="a"}
        values: 1x4 2x4 3x4 4x4
      - series: process_start_time_seconds{instance="other"}
        values: 1x4 2x4 3x4 4x4
    alert_rule_test:
      - {eval_time: 14m, alertname: ShardplanRestarting}
      - eval_time: 16m
        alertname: ShardplanRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps restarting. See whether it runs out of memory.}

  - name: callers' mistakes, then one bug
    interval: 1m
    input_series:
      - series: grpc_server_handled_total{grpc_service="shardplan.v1.Planner", grpc_method="AutoTune", grpc_code="InvalidArgument"}
        values: 0+50x30
      - series: grpc_server_handled_total{grpc_service="shardplan.v1.Planner", grpc_method="AutoTune", grpc_code="Internal"}
        values: 0x10 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: ShardplanInternalErrors}
      - eval_time: 12m
        alertname: ShardplanInternalErrors
        exp_alerts:
          - exp_labels: {severity: warning, grpc_method: AutoTune}
            exp_annotations: {summary: AutoTune met a bug. The log names the caller.}
      - {eval_time: 25m, alertname: ShardplanInternalErrors}

  - name: 4% are refused for one reason and 6% for the other
    interval: 1m
    input_series:
      - series: grpc_server_started_total{grpc_service="shardplan.v1.Planner"}
        values: 0+100x30
      - series: shardplan_refused_total{reason="MEMORY_BUSY"}
        values: 0+4x30
      - series: shardplan_refused_total{reason="QUEUE_FULL"}
        values: 0+6x30
    alert_rule_test:
      - {eval_time: 9m, alertname: ShardplanOverloaded}
      - eval_time: 20m
        alertname: ShardplanOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, reason: QUEUE_FULL}
            exp_annotations: {summary: Over 5% of calls are refused with QUEUE_FULL. Add replicas.}

  - name: 5% of calls wait, then 20%
    interval: 1m
    input_series:
      - series: shardplan_queue_wait_seconds_bucket{le="1"}
        values: 0+95x20 1980+80x20
      - series: shardplan_queue_wait_seconds_bucket{le="5"}
        values: 0+100x41
      - series: shardplan_queue_wait_seconds_bucket{le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {eval_time: 20m, alertname: ShardplanCallsWait}
      - eval_time: 40m
        alertname: ShardplanCallsWait
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A tenth of calls wait over a second to be planned. Add replicas.}

  - name: a rollout sticks
    interval: 1m
    input_series:
      - series: shardplan_build_info{instance="a", version="1"}
        values: 1x80
      - series: shardplan_build_info{instance="b", version="1"}
        values: 1x40 stale
      - series: shardplan_build_info{instance="b", version="2"}
        values: _x41 1x39
    alert_rule_test:
      - {eval_time: 60m, alertname: ShardplanReleasesDiffer}
      - eval_time: 75m
        alertname: ShardplanReleasesDiffer
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Replicas run different releases, so ranks may get different plans."}
