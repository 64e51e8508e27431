{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
---
# With `readOnly` too, since the API server allows a dry run only to whoever may write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $name }}}
rules:
  {{- range list "roles/observe.yaml" "roles/manage.yaml" }}
  {{- ($.Files.Get . | splitList "\n---\n" | first | fromYaml).rules | toYaml | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
