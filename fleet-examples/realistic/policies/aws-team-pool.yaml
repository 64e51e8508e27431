# Rendered once for each entry of `values.teams`.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: team-${{ item.key }}
  labels:
    acme.example/tier: team
spec:
  template:
    metadata:
      labels:
        acme.example/team: ${{ item.key }}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints:
        - key: acme.example/team
          value: ${{ item.key }}
          effect: NoSchedule
      requirements:
        - key: kubernetes.io/arch
          operator: In
          values:
            - ${{ item.value.?arch.orValue('amd64') }}
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: ${{ item.value.categories }}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
      expireAfter: 720h
  limits:
    cpu: ${{ item.value.cpuLimit }}
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: ${{ values.consolidateAfter }}
    budgets:
      - nodes: 20%
