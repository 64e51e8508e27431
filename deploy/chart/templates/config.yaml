apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "fleetwright.config" . | nindent 4 }}
