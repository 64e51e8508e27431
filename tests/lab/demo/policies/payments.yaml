apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: payments
spec:
  weight: 20
  limits: {cpu: 64}
  template:
    metadata:
      labels: {team: payments}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
