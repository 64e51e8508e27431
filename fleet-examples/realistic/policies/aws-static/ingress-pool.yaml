# A fixed number of nodes. It needs Karpenter 1.8 or later, with the StaticCapacity feature gate.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: ingress
spec:
  replicas: 3
  template:
    metadata:
      labels:
        acme.example/role: ingress
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints:
        - {key: acme.example/role, value: ingress, effect: NoSchedule}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, c6i, c7a, c7i, m6a, m6i]}
        - {key: karpenter.k8s.aws/instance-size, operator: In, values: [xlarge, 2xlarge]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      expireAfter: 720h
  limits:
    # Above `replicas`, or there is no room to replace a node.
    nodes: 6
  disruption:
    consolidateAfter: Never
    budgets:
      - nodes: "1"
