apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - target: { kind: Deployment, name: triton }
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/resources
        value:
          requests: { cpu: "4", memory: 4Gi }
          limits: { memory: 8Gi, nvidia.com/gpu: 1 }
      - op: add
        path: /spec/template/spec/tolerations
        value: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      # No surge: a new pod could stay pending indefinitely for a GPU allocated to an old one.
      - op: add
        path: /spec/strategy
        value: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
