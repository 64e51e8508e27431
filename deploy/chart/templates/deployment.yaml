{{- $shared := .Values.database.secretKey }}
{{- if and (gt (int .Values.replicas) 1) (not $shared) }}
{{- fail "more than one replica needs database.secretKey" }}
{{- end }}
{{- if not (or (get .Values.secretFiles "tokens-file") .Values.config.oidc) }}
{{- fail "the hub needs a way to sign in: set secretFiles.tokens-file or config.oidc" }}
{{- end }}
{{- if and .Values.shards (not $shared) }}
{{- fail "shards need database.secretKey" }}
{{- end }}
{{- if and .Values.shards .Values.ingress.host }}
{{- fail "with shards, give each its own host, and no ingress.host" }}
{{- end }}
{{- range include "fleetwright.hubs" . | fromYamlArray }}
{{- with dict "Hub" . "Values" $.Values "Release" $.Release "Chart" $.Chart "Capabilities" $.Capabilities }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleetwright.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ if $shared }}RollingUpdate{{ else }}Recreate{{ end }}
  selector:
    matchLabels:
      {{- include "fleetwright.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fleetwright.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # The config file is read only at the start.
        fleetwright.dev/config: {{ include "fleetwright.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # They would set variables whose names start with FLEETWRIGHT_.
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - hub
            - --repo
            - {{ quote .Values.repo }}
            {{- range $flag, $value := dict "rev" .Values.rev "path" .Values.path "discover" (join "," .Values.discovery.from) "discover-selector" .Values.discovery.selector }}
            {{- if $value }}
            - --{{ $flag }}
            - {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- if .Values.discovery.from }}
            {{- with include "fleetwright.discoveryNamespaces" . }}
            - --discover-namespace
            - {{ quote . }}
            {{- else }}
            - --discover-all-namespaces
            {{- end }}
            {{- end }}
            {{- range $flag, $key := .Values.secretFiles }}
            {{- if $key }}
            - --{{ $flag }}
            - "/etc/fleetwright/secret/{{ $key }}"
            {{- end }}
            {{- end }}
            - --config
            - /etc/fleetwright/config/config.yaml
            - --data-dir
            - /var/lib/fleetwright
            - --listen
            - "{{ .Values.listen.address }}:{{ .Values.listen.port }}"
            - --probe-listen
            - "{{ .Values.listen.address }}:{{ .Values.listen.probePort }}"
            {{- if $shared }}
            - --lease
            - "{{ .Release.Namespace }}/{{ .Hub.name }}"
            {{- end }}
            {{- with .Hub.shard }}
            - --shard
            - {{ quote . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            {{- if $shared }}
            - name: FLEETWRIGHT_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secret }}, key: {{ quote $shared }}}
            - name: FLEETWRIGHT_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
            - {name: probes, containerPort: {{ .Values.listen.probePort }}}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/fleetwright}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/fleetwright/config, readOnly: true}
            - {name: secret, mountPath: /etc/fleetwright/secret, readOnly: true}
      volumes:
        - name: data
          {{- with include "fleetwright.claim" . }}
          persistentVolumeClaim:
            claimName: {{ quote . }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ quote .Release.Name }}}
        - name: secret
          secret: {secretName: {{ quote .Values.secret }}, defaultMode: 0440}
      {{- if .Values.avoidKarpenterNodes }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # EKS Auto Mode's own pools. First, since Karpenter ignores a pod whose first term avoids it.
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: In, values: [auto]}
                  - {key: karpenter.sh/nodepool, operator: In, values: [general-purpose, system]}
              - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fleetwright.selector" . | nindent 14 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
{{- end }}
{{- end }}
