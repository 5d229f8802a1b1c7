apiVersion: apps/v1
kind: Deployment
metadata: { name: triton }
spec:
  replicas: 2
  selector:
    matchLabels: { app: triton }
  template:
    metadata:
      labels: { app: triton }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8002" }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: triton
          image: pupilserve-triton
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          startupProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
          lifecycle:
            # Longer than a gateway's shutdown, so that streams drain before Triton stops.
            preStop: { sleep: { seconds: 25 } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: triton }
spec:
  # Headless: a gateway resolves every replica's address, and balances its calls across them.
  clusterIP: None
  selector: { app: triton }
  ports:
    - { name: grpc, port: 8001, targetPort: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: triton }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: triton }
