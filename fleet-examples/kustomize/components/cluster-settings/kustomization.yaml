apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.CLUSTER_NAME}
    targets:
      - select: {kind: EC2NodeClass}
        fieldPaths:
          - spec.subnetSelectorTerms.*.tags.[karpenter.sh/discovery]
          - spec.securityGroupSelectorTerms.*.tags.[karpenter.sh/discovery]
      - select: {kind: EC2NodeClass}
        fieldPaths: [spec.role]
        options: {delimiter: "-", index: 1}
