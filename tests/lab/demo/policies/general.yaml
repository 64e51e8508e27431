apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  weight: 50
  limits:
    cpu: ${{ values.cpuLimit }}
  disruption:
    consolidateAfter: 5m
    budgets:
      - {nodes: 25%}
      - {nodes: "1", schedule: 0 8 * * mon-fri, duration: 10h}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
