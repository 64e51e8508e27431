{{- range include "fleetwright.hubs" . | fromYamlArray }}
{{- with dict "Hub" . "Values" $.Values "Release" $.Release "Chart" $.Chart "Capabilities" $.Capabilities }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "fleetwright.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}
{{- end }}
