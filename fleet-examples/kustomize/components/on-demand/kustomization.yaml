apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # A JSON patch, since a merge patch would replace all the requirements.
  - target: {kind: NodePool}
    patch: |
      - {op: test, path: /spec/template/spec/requirements/0/key, value: karpenter.sh/capacity-type}
      - {op: replace, path: /spec/template/spec/requirements/0/values, value: [on-demand]}
