groups:
  - name: pupilserve
    rules:
      - alert: GatewayDown
        expr: up{job="pupilserve"} == 0 or absent(up{job="pupilserve"})
        for: 1m
        labels: { severity: critical }
        annotations: { summary: Prometheus cannot scrape the gateway. }
      - alert: GatewayNotReady
        expr: pupilserve_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: The gateway is not ready. GET /readyz gives the cause. }
      - alert: FramesSlow
        expr: >-
          histogram_quantile(0.99, sum by (instance, le)
          (rate(pupilserve_latency_seconds_bucket{stage="total", transport="grpc_stream"}[5m])))
          > 0.01
        for: 5m
        labels: { severity: warning }
        annotations: { summary: The p99 latency of streamed frames exceeds 10 ms. }
      - alert: FramesDropped
        expr: >-
          sum by (instance) (rate(pupilserve_frames_total{source="dropped"}[5m]))
          / sum by (instance) (rate(pupilserve_frames_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Live streams drop over 1% of all frames. }
      - alert: CallsFailing
        expr: rate(pupilserve_errors_total{kind=~"internal|overloaded|unavailable"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Calls keep failing with error kind {{ $labels.kind }}." }
      - alert: StateLost
        expr: increase(pupilserve_resumed_streams_total{state="lost"}[10m]) > 0
        labels: { severity: warning }
        annotations: { summary: Streams resumed without their closure and PERCLOS state. }
      - alert: SessionsNearlyFull
        expr: pupilserve_open_sessions / pupilserve_max_sessions > 0.9
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Over 90% of the gateway's sessions are in use. }
