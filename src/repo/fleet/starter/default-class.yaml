# For EKS. The role and tags follow Karpenter's installation guide: change them to match yours.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: KarpenterNodeRole-${{ cluster.name }}
  amiSelectorTerms:
    - alias: ${{ values.image }}
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: ${{ cluster.name }}
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: ${{ cluster.name }}
