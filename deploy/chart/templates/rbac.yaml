apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if .Values.database.secretKey }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ range include "fleetwright.hubs" . | fromYamlArray }}{{ quote .name }}, {{ end }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if .Values.discovery.from }}
{{- $name := printf "%s-%s-discovery" .Release.Namespace .Release.Name }}
{{- range $namespace := include "fleetwright.discoveryNamespaces" . | splitList "," | uniq }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata: {name: {{ quote $name }}{{ with $namespace }}, namespace: {{ quote . }}{{ end }}}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list]}
  {{- if has "cluster-api" $.Values.discovery.from }}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {name: {{ quote $name }}{{ with $namespace }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.Release.Name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
