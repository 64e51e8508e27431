{{- if eq (empty (trim .Values.token)) (empty .Values.existingSecret) }}
{{- fail "set either token, to what `fleetwright agents add` printed, or existingSecret" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ printf "%s-config" .Release.Name | quote }}, namespace: {{ quote .Release.Namespace }}}
data:
  {{- /* A proxy's URL can hold a password. */}}
  {{- range $key := list "token" "hubCA" "proxy" }}
  {{ $key }}: {{ get $.Values $key | b64enc | quote }}
  {{- end }}
