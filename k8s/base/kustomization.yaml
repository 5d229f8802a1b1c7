apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pupilserve
resources: [namespace.yaml, gateway.yaml, triton.yaml, network-policy.yaml]
images:
  - { name: pupilserve-gateway, newTag: 0.3.0 }
  - { name: pupilserve-triton, newTag: 0.3.0 }
