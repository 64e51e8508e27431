{{- if and (include "fleetwright.claim" .) (not .Values.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
  # The history outlives an uninstall.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.volume.size | default "5Gi" | quote }}}
{{- end }}
