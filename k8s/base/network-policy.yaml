# Triton has no authentication, so only gateways may call it. Prometheus may scrape its metrics
# port, which cannot run inference.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: triton }
spec:
  podSelector:
    matchLabels: { app: triton }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: gateway }
      ports: [{ port: grpc }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: metrics }]
