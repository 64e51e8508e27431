apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: KarpenterNodeRole-${{ cluster.name }}
  amiSelectorTerms: [{alias: "al2023@${{ values.image }}"}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: "${{ cluster.name }}"}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: "${{ cluster.name }}"}}]
  tags: {owner: platform}
