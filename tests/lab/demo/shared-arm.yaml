# The mistake: its nodes can be given the label of a team that needs amd64.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: shared-arm
spec:
  limits: {cpu: 32}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: team, operator: In, values: [payments, search]}
