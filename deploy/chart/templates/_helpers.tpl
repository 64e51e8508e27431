{{- define "fleetwright.selector" -}}
app.kubernetes.io/name: fleetwright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fleetwright.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fleetwright.selector" . | nindent 2 }}
{{- end }}
