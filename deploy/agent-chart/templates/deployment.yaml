{{- $labels := dict "app.kubernetes.io/name" "fleetwright-agent" "app.kubernetes.io/instance" .Release.Name }}
{{- $config := printf "%s-config" .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}, labels: {{ toJson $labels }}}
spec:
  replicas: 1
  # The old agent stays until the new one has had time to join.
  minReadySeconds: 15
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations:
        fleetwright.dev/config: {{ pick .Values "token" "hubCA" "proxy" | toJson | sha256sum | quote }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      # They would set variables whose names start with FLEETWRIGHT_.
      enableServiceLinks: false
      imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - agent
            - --hub
            - {{ quote .Values.hub }}
            - --cluster
            - {{ quote .Values.cluster }}
            - --token-file
            - /etc/fleetwright/token/token
            {{- if .Values.hubCA }}
            - --hub-ca-file
            - /etc/fleetwright/config/hubCA
            {{- end }}
            {{- if .Values.readOnly }}
            - --read-only
            {{- end }}
          {{- if .Values.proxy }}
          env:
            - {name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: {{ quote $config }}, key: proxy}}}
            - {name: NO_PROXY, value: "$(KUBERNETES_SERVICE_HOST)"}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: token, mountPath: /etc/fleetwright/token, readOnly: true}
            - {name: config, mountPath: /etc/fleetwright/config, readOnly: true}
      volumes:
        - {name: token, secret: {secretName: {{ .Values.existingSecret | default $config | quote }}, defaultMode: 0440}}
        - {name: config, secret: {secretName: {{ quote $config }}, defaultMode: 0440}}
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
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
