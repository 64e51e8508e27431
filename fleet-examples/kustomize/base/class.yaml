apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: KarpenterNodeRole-CLUSTER
  amiSelectorTerms:
    - alias: al2023@v20250915
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: CLUSTER}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: CLUSTER}
