apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway }
spec:
  selector:
    matchLabels: { app: gateway }
  template:
    metadata:
      labels: { app: gateway }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Covers the 5 s preStop sleep and the gateway's own shutdown grace period of 10 s.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: pupilserve-gateway
          env:
            - { name: PUPILSERVE_TRITON, value: "dns:///triton:8001" }
            - { name: PUPILSERVE_API_KEY_FILE, value: /run/secrets/pupilserve/api-key }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 50051 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          lifecycle:
            # Lets the Service stop routing new calls to this pod before its listeners close.
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: "1", memory: 384Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: api-key, mountPath: /run/secrets/pupilserve, readOnly: true }
      volumes:
        - name: api-key
          secret: { secretName: pupilserve }
---
apiVersion: v1
kind: Service
metadata: { name: gateway }
spec:
  selector: { app: gateway }
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: gateway }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: gateway }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # The target is low because open streams are not rebalanced: only new ones reach a new pod.
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 50 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: gateway }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: gateway }
