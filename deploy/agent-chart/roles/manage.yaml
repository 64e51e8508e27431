# What Fleetwright writes in a member cluster. Apply observe.yaml too, and put its user in the
# group `fleetwright:manage`. It can touch no Node, NodeClaim or Pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetwright-manage
  labels: {app.kubernetes.io/name: fleetwright, app.kubernetes.io/component: member-access}
rules:
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [create, patch, delete]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [create, patch, delete]}
  - {apiGroups: [karpenter.azure.com], resources: [aksnodeclasses], verbs: [create, patch, delete]}
  - {apiGroups: [karpenter.k8s.gcp], resources: [gcenodeclasses], verbs: [create, patch, delete]}
  - {apiGroups: [karpenter.kwok.sh], resources: [kwoknodeclasses], verbs: [create, patch, delete]}
  - {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetwright-manage
  labels: {app.kubernetes.io/name: fleetwright, app.kubernetes.io/component: member-access}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetwright-manage}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "fleetwright:manage"}
