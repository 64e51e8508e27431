# What Fleetwright reads in a member cluster. Put its user in the group `fleetwright:observe`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetwright-observe
  labels: {app.kubernetes.io/name: fleetwright, app.kubernetes.io/component: member-access}
rules:
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.azure.com], resources: [aksnodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.k8s.gcp], resources: [gcenodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.kwok.sh], resources: [kwoknodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [get, list, watch]}
  # Their schemas and defaults.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - nodepools.karpenter.sh
      - nodeoverlays.karpenter.sh
      - ec2nodeclasses.karpenter.k8s.aws
      - aksnodeclasses.karpenter.azure.com
      - gcenodeclasses.karpenter.k8s.gcp
      - kwoknodeclasses.karpenter.kwok.sh
      - nodeclasses.eks.amazonaws.com
    verbs: [get, list, watch]
  # Health and forecasts.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, pods, events], verbs: [list, watch]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list, watch]
  # Optional: it gives Karpenter's exact version.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  # Optional: workloads that have no pod now, budgets that block a roll, and volumes' zones.
  - {apiGroups: [apps], resources: [statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list]}
  # Optional: the instance types and prices in Karpenter's metrics.
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["karpenter:http-metrics"], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetwright-observe
  labels: {app.kubernetes.io/name: fleetwright, app.kubernetes.io/component: member-access}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetwright-observe}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "fleetwright:observe"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "fleetwright:manage"}
