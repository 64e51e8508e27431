apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  replicas: 3
  limits: {nodes: 6}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge]}
