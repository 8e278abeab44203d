# For `promtool test rules`. Each case lists all that fires. A series has a value a minute.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="foreview", instance="bad"}', values: 1 0x60}
      - {series: 'up{job="foreview", instance="good"}', values: 1 0 1x60}
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance, horizon_s) (ALERTS{alertstate="firing"})'
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="ForeviewDown", instance="bad"}', value: 1}]

  - name: there is no replica
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="ForeviewDown"}', value: 1}]

  - name: 2% of posts are slow, against 0.5%
    interval: 1m
    input_series:
      - &up {series: 'up{job="foreview"}', values: 1x60}
      - {series: 'foreview_request_seconds_bucket{instance="bad", le="0.05"}', values: 0+980x60}
      - {series: 'foreview_request_seconds_bucket{instance="bad", le="0.1"}', values: 0+1000x60}
      - {series: 'foreview_request_seconds_bucket{instance="bad", le="+Inf"}', values: 0+1000x60}
      - {series: 'foreview_request_seconds_bucket{instance="good", le="0.05"}', values: 0+995x60}
      - {series: 'foreview_request_seconds_bucket{instance="good", le="0.1"}', values: 0+1000x60}
      - {series: 'foreview_request_seconds_bucket{instance="good", le="+Inf"}', values: 0+1000x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="ForeviewSlow", instance="bad"}', value: 1}]

  - name: busy workers with large batches, against busy ones with small batches
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_cpu_seconds_total{instance="bad"}', values: 0+114x60}
      - {series: 'foreview_cpu_seconds_total{instance="good"}', values: 0+114x60}
      - {series: 'foreview_workers{instance="bad"}', values: 2x60}
      - {series: 'foreview_workers{instance="good"}', values: 2x60}
      - {series: 'foreview_batch_size_sum{instance="bad"}', values: 0+3000x60}
      - {series: 'foreview_batch_size_sum{instance="good"}', values: 0+400x60}
      - {series: 'foreview_batch_size_count{instance="bad"}', values: 0+100x60}
      - {series: 'foreview_batch_size_count{instance="good"}', values: 0+100x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewSaturated", instance="bad"}', value: 1}]

  - name: 2% of posts are shed, against 0.5%
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_request_seconds_count{instance="bad"}', values: 0+6000x60}
      - {series: 'foreview_request_seconds_count{instance="good"}', values: 0+6000x60}
      - {series: 'foreview_errors_total{instance="bad", cause="overloaded"}', values: 0+120x60}
      - {series: 'foreview_errors_total{instance="good", cause="overloaded"}', values: 0+30x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewShedding", instance="bad"}', value: 1}]

  - name: many tokens are refused, against a few
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_request_seconds_count{instance="bad"}', values: 0+6000x60}
      - {series: 'foreview_request_seconds_count{instance="good"}', values: 0+6000x60}
      - {series: 'foreview_errors_total{instance="bad", cause="unauthorized"}', values: 0+1200x60}
      - {series: 'foreview_errors_total{instance="good", cause="unauthorized"}', values: 0+300x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewRefusingPlayers", instance="bad"}', value: 1}]

  - name: one write fails
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_errors_total{instance="bad", cause="storage"}', values: 3x5 4x60}
      - {series: 'foreview_errors_total{instance="good", cause="storage"}', values: 3x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="ForeviewFaults", instance="bad"}', value: 1}]
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: Redis stays away, against a blink
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_redis_up{instance="bad"}', values: 1 0x60}
      - {series: 'foreview_redis_up{instance="good"}', values: 1 0 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="ForeviewRedisDown", instance="bad"}', value: 1}]

  - name: 2% of posts are degraded, against 0.5%
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_request_seconds_count{instance="bad"}', values: 0+6000x60}
      - {series: 'foreview_request_seconds_count{instance="good"}', values: 0+6000x60}
      - {series: 'foreview_degraded_total{instance="bad"}', values: 0+120x60}
      - {series: 'foreview_degraded_total{instance="good"}', values: 0+30x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewDegraded", instance="bad"}', value: 1}]

  - name: 10% of posts miss the cache, against 2%
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_request_seconds_count{instance="bad"}', values: 0+6000x60}
      - {series: 'foreview_request_seconds_count{instance="good"}', values: 0+6000x60}
      - {series: 'foreview_cache_loads_total{instance="bad", cache="saliency"}', values: 0+600x60}
      - {series: 'foreview_cache_loads_total{instance="good", cache="saliency"}', values: 0+120x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewCacheThrashing", instance="bad"}', value: 1}]

  - name: a task fails at start-up, and again later
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_task_failures_total{instance="bad", task="model"}', values: 1x20 2x40}
      - {series: 'foreview_task_failures_total{instance="good", task="model"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="ForeviewTaskFailing", instance="bad"}', value: 1}]
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="ForeviewTaskFailing", instance="bad"}', value: 1}]

  - name: a replica falls back to the CPU, against one that never had a GPU
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_model_info{instance="bad", model="a", device="cuda"}', values: 1x10 0x50}
      - {series: 'foreview_model_info{instance="bad", model="a", device="cpu"}', values: _x11 1x50}
      - {series: 'foreview_model_info{instance="good", model="a", device="cpu"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ForeviewLostGpu", instance="bad"}', value: 1}]

  - name: a rollout misses a replica for 20 minutes
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_model_info{instance="prompt", model="a", device="cpu"}', values: 0x60}
      - {series: 'foreview_model_info{instance="prompt", model="b", device="cpu"}', values: 1x60}
      - {series: 'foreview_model_info{instance="late", model="a", device="cpu"}', values: 1x20 0x40}
      - {series: 'foreview_model_info{instance="late", model="b", device="cpu"}', values: _x21 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ForeviewModelsDiffer"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: the model loses at 1 s, wins at 3 s, and has too small a sample at 5 s
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="1"}', values: 0+2200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="1"}', values: 0+2000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="1"}', values: 0+100x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="3"}', values: 0+3000x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="3"}', values: 0+4000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="3"}', values: 0+100x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="5"}', values: 0+900x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="5"}', values: 0+500x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="5"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="ForeviewWorseThanStill", horizon_s="1"}', value: 1}]

  - name: a candidate loses at 1 s, has more restless viewers at 3 s, and too small a sample at 5 s
    interval: 1m
    input_series:
      - *up
      - {series: 'foreview_request_seconds_count{role="candidate"}', values: 0+600x45 27000x15}
      - {series: 'foreview_model_info{model="a", device="cpu", role="current"}', values: 1x60}
      - {series: 'foreview_model_info{model="b", device="cpu", role="candidate"}', values: 1x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="1", role="current"}', values: 0+800x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="1", role="current"}', values: 0+1000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="1", role="current"}', values: 0+200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="1", role="candidate"}', values: 0+900x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="1", role="candidate"}', values: 0+1000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="1", role="candidate"}', values: 0+200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="3", role="current"}', values: 0+800x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="3", role="current"}', values: 0+1000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="3", role="current"}', values: 0+200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="3", role="candidate"}', values: 0+1600x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="3", role="candidate"}', values: 0+2000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="3", role="candidate"}', values: 0+200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="5", role="current"}', values: 0+800x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="5", role="current"}', values: 0+1000x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="5", role="current"}', values: 0+200x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="model", horizon_s="5", role="candidate"}', values: 0+90x60}
      - {series: 'foreview_live_error_degrees_sum{predictor="still", horizon_s="5", role="candidate"}', values: 0+100x60}
      - {series: 'foreview_live_error_degrees_count{predictor="model", horizon_s="5", role="candidate"}', values: 0+20x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="ForeviewCandidateWorse", horizon_s="1"}', value: 1}]
      - {expr: *firing, eval_time: 55m, exp_samples: []}
