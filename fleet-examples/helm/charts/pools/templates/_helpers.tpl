{{- define "pools.discovery" -}}
- tags:
    karpenter.sh/discovery: {{ required "clusterName must be set" .Values.clusterName }}
{{- end }}
