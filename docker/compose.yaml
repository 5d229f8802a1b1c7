# For a GPU, add: -f docker/compose.gpu.yaml
name: pupilserve

x-hardening: &hardening
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway:
    <<: *hardening
    image: pupilserve-gateway:0.3.0
    build: { context: .., dockerfile: docker/gateway.Dockerfile }
    read_only: true
    environment:
      PUPILSERVE_TRITON: triton:8001
      PUPILSERVE_API_KEY_FILE: /run/secrets/api_key
      PUPILSERVE_METRICS_KEY_FILE: /run/secrets/metrics_key
    secrets: [api_key, metrics_key]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    networks: [front, inference]
    # Compose stops services in reverse dependency order, so streams drain before Triton stops.
    depends_on:
      triton: { condition: service_healthy }
    stop_grace_period: 15s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"]
      interval: 10s

  triton:
    <<: *hardening
    image: pupilserve-triton:0.3.0
    build: { context: .., dockerfile: docker/triton.Dockerfile }
    networks: [inference]
    healthcheck:
      test: [CMD, curl, -fs, --noproxy, "*", "http://127.0.0.1:8000/v2/health/ready"]
      interval: 5s
      start_period: 2m

  prometheus:
    <<: *hardening
    image: prom/prometheus:v3.5.0
    secrets: [metrics_key]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    networks: [front, inference]

  grafana:
    <<: *hardening
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    secrets: [grafana_password]
    volumes: ["./grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]
    networks: [front]

networks:
  front:
  # Internal, because Triton has no authentication.
  inference: { internal: true }

volumes:
  prometheus:

secrets:
  api_key: { file: secrets/api_key }
  metrics_key: { file: secrets/metrics_key }
  grafana_password: { file: secrets/grafana_password }
