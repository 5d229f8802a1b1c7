rule_files: [../docker/prometheus/alerts.yml]

tests:
  - name: no alert fires for a healthy gateway
    interval: 1m
    input_series:
      - { series: 'up{job="pupilserve"}', values: 1x20 }
      - { series: pupilserve_ready, values: 1x20 }
      - { series: 'pupilserve_frames_total{source="dropped"}', values: 0+1x20 }
      - { series: 'pupilserve_frames_total{source="detected"}', values: 0+1000x20 }
      - { series: 'pupilserve_errors_total{kind="invalid_input"}', values: 0+9x20 }
      - { series: 'pupilserve_resumed_streams_total{state="checkpoint"}', values: 0+9x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }

  - name: all seven alerts fire when every condition is met
    interval: 1m
    input_series:
      - { series: 'up{job="pupilserve"}', values: 0x20 }
      - { series: pupilserve_ready, values: 0x20 }
      - { series: 'pupilserve_frames_total{source="dropped"}', values: 0+50x20 }
      - { series: 'pupilserve_frames_total{source="detected"}', values: 0+1000x20 }
      - { series: 'pupilserve_errors_total{kind="overloaded"}', values: 0+9x20 }
      - { series: 'pupilserve_resumed_streams_total{state="lost"}', values: 0+1x20 }
      - { series: pupilserve_open_sessions, values: 250x20 }
      - { series: pupilserve_max_sessions, values: 256x20 }
      - series: 'pupilserve_latency_seconds_bucket{stage="total",transport="grpc_stream",le="0.025"}'
        values: 0+9x20
      - series: 'pupilserve_latency_seconds_bucket{stage="total",transport="grpc_stream",le="+Inf"}'
        values: 0+10x20
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ value: 7 }]
