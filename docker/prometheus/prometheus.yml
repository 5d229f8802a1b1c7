global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pupilserve
    authorization:
      # Prometheus sends the entire file as one key, so it cannot use api_key, which may list several.
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["gateway:8080"]
  - job_name: triton
    static_configs:
      - targets: ["triton:8002"]
