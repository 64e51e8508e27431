apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/cluster-settings
configMapGenerator:
  - name: settings
    literals: [CLUSTER_NAME=dev-1]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
