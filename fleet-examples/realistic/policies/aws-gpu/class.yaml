apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: gpu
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
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 300Gi, volumeType: gp3, encrypted: true}
  tags:
    environment: ${{ cluster.labels.env }}
