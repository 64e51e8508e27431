apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: KarpenterNodeRole-{{ .Values.clusterName }}
  amiSelectorTerms:
    - alias: {{ required "image must be set" .Values.image }}
  subnetSelectorTerms:
    {{- include "pools.discovery" . | nindent 4 }}
  securityGroupSelectorTerms:
    {{- include "pools.discovery" . | nindent 4 }}
