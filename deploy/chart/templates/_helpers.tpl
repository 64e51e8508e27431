{{- /* Each hub's name, shard and host: one for each shard, or else the only one. */}}
{{- define "fleetwright.hubs" -}}
{{- range .Values.shards }}
- {name: "{{ $.Release.Name }}-{{ .name }}", shard: {{ quote .name }}, host: {{ .host | default "" | quote }}}
{{- else }}
- {name: {{ quote .Release.Name }}, shard: "", host: {{ quote .Values.ingress.host }}}
{{- end }}
{{- end }}

{{- /* The objects of one hub have it as `.Hub`. */}}
{{- define "fleetwright.selector" -}}
app.kubernetes.io/name: fleetwright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- with (.Hub).shard }}
fleetwright.dev/shard: {{ quote . }}
{{- end }}
{{- end }}

{{- define "fleetwright.config" -}}
{{- $shards := list }}
{{- $scheme := ternary "http" "https" (eq (toString .Values.ingress.tls) "false") }}
{{- range .Values.shards }}
{{- $address := ternary dict (dict "url" (printf "%s://%v" $scheme .host)) (empty .host) }}
{{- $shards = append $shards (merge (pick . "name" "selector") $address) }}
{{- end }}
{{- toYaml (merge (ternary dict (dict "shards" $shards) (empty $shards)) .Values.config) }}
{{- end }}

{{- define "fleetwright.metadata" -}}
name: {{ (.Hub).name | default .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fleetwright.selector" . | nindent 2 }}
{{- end }}

{{- /*
The claim that holds the store, or nothing for an emptyDir. A claim with no class stays Pending in
a cluster that has no default class, such as a new EKS cluster.
*/}}
{{- define "fleetwright.claim" -}}
{{- $volume := .Values.volume }}
{{- $choice := toString $volume.persistent }}
{{- if or .Values.database.secretKey (eq $choice "false") }}
{{- else if or $volume.existingClaim $volume.storageClass $volume.size (eq $choice "true") }}
{{- $volume.existingClaim | default .Release.Name }}
{{- else if or (include "fleetwright.hasBoundClaim" .) (include "fleetwright.mayHaveDefaultClass" .) }}
{{- .Release.Name }}
{{- end }}
{{- end }}

{{- define "fleetwright.hasBoundClaim" -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace .Release.Name }}
{{- if dig "spec" "volumeName" "" $claim }}true{{ end }}
{{- end }}

{{- define "fleetwright.mayHaveDefaultClass" -}}
{{- $classes := lookup "storage.k8s.io/v1" "StorageClass" "" "" }}
{{- range $classes.items }}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
{{- if has "true" (values $marks) }}true{{ end }}
{{- end }}
{{- /* Argo CD gives Helm a cluster's kinds but not its objects, and would prune a claim that we left out. */}}
{{- if and (not $classes) (.Capabilities.APIVersions.Has "v1/PersistentVolumeClaim") }}true{{ end }}
{{- end }}

{{- /* The namespaces that discovery reads, with commas between. Nothing stands for all of them. */}}
{{- define "fleetwright.discoveryNamespaces" -}}
{{- with .Values.discovery }}
{{- if and .namespace .allNamespaces }}
{{- fail "set either discovery.namespace or discovery.allNamespaces, not both" }}
{{- else if .allNamespaces }}
{{- else if and (has "cluster-api" .from) (not .namespace) }}
{{- fail "cluster-api has no default namespace: set discovery.namespace, or discovery.allNamespaces" }}
{{- else }}
{{- .namespace | default "argocd" }}
{{- end }}
{{- end }}
{{- end }}
