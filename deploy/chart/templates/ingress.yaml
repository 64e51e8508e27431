{{- range include "fleetwright.hubs" . | fromYamlArray }}
{{- with dict "Hub" . "Values" $.Values "Release" $.Release "Chart" $.Chart "Capabilities" $.Capabilities }}
{{- if .Hub.host }}
{{- /* Also where it is absent, as after `helm upgrade --reuse-values`. */}}
{{- $tls := ne (toString .Values.ingress.tls) "false" }}
{{- $annotations := deepCopy .Values.ingress.annotations }}
{{- if $tls }}
{{- /* Without these, the AWS, GKE and Traefik controllers also serve plain HTTP. */}}
{{- $annotations = merge $annotations (dict
  "alb.ingress.kubernetes.io/listen-ports" `[{"HTTPS":443}]`
  "kubernetes.io/ingress.allow-http" "false"
  "traefik.ingress.kubernetes.io/router.tls" "true") }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
  annotations: {{ toJson $annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $tls }}
  tls:
    - secretName: {{ .Values.ingress.tlsSecret | default (printf "%s-tls" .Hub.name) | quote }}
      hosts: [{{ quote .Hub.host }}]
  {{- end }}
  rules:
    - host: {{ quote .Hub.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ quote .Hub.name }}, port: {name: http}}
{{- end }}
{{- end }}
{{- end }}
