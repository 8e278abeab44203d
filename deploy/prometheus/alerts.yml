# docs/monitoring.md says what to do about each alert.
groups:
  - name: foreview
    rules:
      - record: instance:foreview_answers:rate5m
        expr: sum by (instance) (rate(foreview_request_seconds_count[5m]))

      - alert: ForeviewDown
        expr: up{job="foreview"} == 0 or absent(up{job="foreview"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A replica does not answer Prometheus, or there is none."}

      - alert: ForeviewSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(foreview_request_seconds_bucket[5m])))
            > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of posts take more than 50 ms."}

      # Busy workers alone prove little: until batches are large, more load only makes them larger.
      - alert: ForeviewSaturated
        expr: |
          rate(foreview_cpu_seconds_total[5m]) / foreview_workers > 0.9
            and rate(foreview_batch_size_sum[5m]) / rate(foreview_batch_size_count[5m]) > 16
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The workers are close to their capacity."}

      - alert: ForeviewShedding
        expr: |
          sum by (instance) (rate(foreview_errors_total{cause="overloaded"}[5m]))
            > 0.01 * instance:foreview_answers:rate5m
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Posts are being refused for lack of room."}

      - alert: ForeviewRefusingPlayers
        expr: |
          sum by (instance) (rate(foreview_errors_total{cause!~"overloaded|internal|storage"}[5m]))
            > clamp_min(0.1 * instance:foreview_answers:rate5m, 1)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Many requests are invalid or not allowed."}

      - alert: ForeviewFaults
        expr: increase(foreview_errors_total{cause=~"internal|storage"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Requests failed with the cause {{ $labels.cause }}."}

      - alert: ForeviewRedisDown
        expr: foreview_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Redis does not answer, so predictions lack history."}

      - alert: ForeviewDegraded
        expr: |
          sum by (instance) (rate(foreview_degraded_total[5m]))
            > 0.01 * instance:foreview_answers:rate5m
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of posts are answered without their history."}

      - alert: ForeviewCacheThrashing
        expr: |
          sum by (instance, cache) (rate(foreview_cache_loads_total[5m]))
            > on (instance) group_left clamp_min(0.05 * instance:foreview_answers:rate5m, 1)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of posts miss the {{ $labels.cache }} cache."}

      # The second half catches a failure at start-up, before any scrape saw the count at 0.
      - alert: ForeviewTaskFailing
        expr: |
          increase(foreview_task_failures_total[10m]) > 0
            or (foreview_task_failures_total > 0 unless foreview_task_failures_total offset 10m)
        labels: {severity: warning}
        annotations: {summary: "The background task {{ $labels.task }} failed."}

      - alert: ForeviewLostGpu
        expr: |
          foreview_model_info{device="cpu"} == 1
            and on (instance) max_over_time(foreview_model_info{device="cuda"}[1d]) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A replica that ran on a GPU now runs on the CPU."}

      - alert: ForeviewModelsDiffer
        expr: count by (role) (count by (role, model) (foreview_model_info == 1)) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Replicas serve different models."}

      # Both predictors are scored on the same sample, so their sums compare as their means do.
      - alert: ForeviewWorseThanStill
        expr: |
          sum by (role, horizon_s) (increase(foreview_live_error_degrees_sum{predictor="model"}[1h]))
            > 1.05 * sum by (role, horizon_s) (increase(foreview_live_error_degrees_sum{predictor="still"}[1h]))
          and sum by (role, horizon_s) (increase(foreview_live_error_degrees_count{predictor="model"}[1h]))
            > 2000
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "At {{ $labels.horizon_s }} s ahead, the last pose beats the model."}

      # The two models serve different viewers, so each one's error is taken as a part of still's.
      - record: role:foreview_error_against_still:ratio30m
        expr: |
          sum by (role, horizon_s) (increase(foreview_live_error_degrees_sum{predictor="model"}[30m]))
            / sum by (role, horizon_s) (increase(foreview_live_error_degrees_sum{predictor="still"}[30m]))

      - alert: ForeviewCandidateWorse
        expr: |
          role:foreview_error_against_still:ratio30m{role="candidate"}
            > on (horizon_s) 1.05 * role:foreview_error_against_still:ratio30m{role="current"}
          and on (horizon_s) min by (horizon_s) (
            sum by (role, horizon_s) (increase(foreview_live_error_degrees_count{predictor="model"}[30m]))
          ) > 2000
          and on () sum(rate(foreview_request_seconds_count{role="candidate"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "At {{ $labels.horizon_s }} s ahead, the candidate is worse than the current model."}
