apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/cluster-settings
  - ../../components/on-demand
configMapGenerator:
  - name: settings
    literals: [CLUSTER_NAME=prod-2]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
