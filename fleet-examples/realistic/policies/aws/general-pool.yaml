apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
  labels:
    acme.example/tier: shared
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
      expireAfter: 720h
  limits:
    cpu: ${{ values.limits.cpu }}
    memory: ${{ values.limits.cpu * values.limits.memoryPerCpuGi }}Gi
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: ${{ values.consolidateAfter }}
    budgets:
      - nodes: 10%
