{{- range include "fleetwright.hubs" . | fromYamlArray }}
{{- with dict "Hub" . "Values" $.Values "Release" $.Release "Chart" $.Chart "Capabilities" $.Capabilities }}
{{- if .Values.serviceMonitor.tokenKey }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "fleetwright.selector" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: {name: {{ quote .Values.secret }}, key: {{ quote .Values.serviceMonitor.tokenKey }}}
      # Every replica gives the leader's figures, so they must count as one target.
      relabelings:
        - {targetLabel: __address__, replacement: "{{ .Hub.name }}.{{ .Release.Namespace }}.svc:80"}
        - {action: labeldrop, regex: pod}
{{- end }}
{{- end }}
{{- end }}
