{{- include "ebbcache.checkValues" . -}}
{{- $name := include "ebbcache.name" . -}}
{{- $replicates := (.Values.sentinel).enabled -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "ebbcache.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # Nodes do not depend on each other, so one that is down must not hold up another's return.
  podManagementPolicy: Parallel
  {{- if $replicates }}
  # Time for Sentinel to see a new replica before the next pod is replaced.
  minReadySeconds: 15
  {{- end }}
  # A node that leaves has nothing on its volume that a later one of the same name could use.
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Delete
    {{- include "ebbcache.whenDeleted" . | nindent 4 }}
  selector:
    matchLabels:
      {{- include "ebbcache.selector" . | nindent 6 }}
      {{- include "ebbcache.modeLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ebbcache.selector" . | nindent 8 }}
        {{- include "ebbcache.modeLabels" . | nindent 8 }}
      annotations:
        {{- include "ebbcache.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "ebbcache.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      affinity:
        {{- include "ebbcache.spread" (include "ebbcache.selector" .) | nindent 8 }}
      {{- end }}
      {{- if $replicates }}
      initContainers:
        - name: role
          {{- include "ebbcache.sentinelScript" (dict "root" . "task" "node" "service" (printf "%s-nodes" $name)) | nindent 10 }}
      {{- end }}
      containers:
        - name: ebbcache
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          {{- include "ebbcache.confined" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          {{- if or .Values.cluster.enabled $replicates .Values.settings }}
          args:
            {{- if .Values.cluster.enabled }}
            # The list is not in the pod, so a change of replicas restarts no node.
            - --include=/etc/ebbcache/cluster/nodes.conf
            {{- end }}
            {{- if $replicates }}
            - --include=/etc/ebbcache/role/role.conf
            {{- end }}
            {{- range $setting, $value := .Values.settings }}
            - {{ printf "--%s=%s" $setting (include "ebbcache.settingValue" $value) | quote }}
            {{- end }}
          {{- end }}
          # Variables, so that ebbcache --reload in the container sees them too.
          env:
            - name: EBBCACHE_REQUIREPASS_FILE
              value: /etc/ebbcache/auth/password
            {{- if not .Values.persistence.enabled }}
            # The folder is deleted with the pod. With save "", a restart could load a stale file.
            - name: EBBCACHE_SHUTDOWN_ON_SIGTERM
              value: nosave
            {{- else if .Values.persistence.appendOnly }}
            - name: EBBCACHE_APPENDONLY
              value: "yes"
            {{- end }}
            {{- if .Values.cluster.enabled }}
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: EBBCACHE_CLUSTER_SELF
              value: $(POD_NAME){{ include "ebbcache.addressSuffix" . }}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - name: EBBCACHE_PORT
              value: "0"
            - name: EBBCACHE_TLS_PORT
              value: "6379"
            - name: EBBCACHE_TLS_CERT_FILE
              value: /etc/ebbcache/tls/tls.crt
            - name: EBBCACHE_TLS_KEY_FILE
              value: /etc/ebbcache/tls/tls.key
            - name: EBBCACHE_TLS_AUTH_CLIENTS
              value: {{ ternary "yes" "no" .Values.tls.clientCertificates | quote }}
            {{- end }}
            {{- if or .Values.tls.clientCertificates (and $replicates .Values.tls.existingSecret) }}
            - name: EBBCACHE_TLS_CA_CERT_FILE
              value: /etc/ebbcache/tls/ca.crt
            {{- else if and .Values.cluster.enabled .Values.tls.existingSecret }}
            # For links. The Secret may lack ca.crt, and have the issuer in tls.crt.
            - name: EBBCACHE_TLS_CA_CERT_DIR
              value: /etc/ebbcache/tls
            {{- end }}
          ports:
            - name: redis
              containerPort: 6379
            - name: metrics
              containerPort: 9379
          # /healthz answers while a snapshot loads and /readyz does not, so a load may take any time.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: auth, mountPath: /etc/ebbcache/auth, readOnly: true }
            {{- if .Values.cluster.enabled }}
            - { name: cluster, mountPath: /etc/ebbcache/cluster, readOnly: true }
            {{- end }}
            {{- if $replicates }}
            - { name: role, mountPath: /etc/ebbcache/role, readOnly: true }
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - { name: tls, mountPath: /etc/ebbcache/tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "ebbcache.secretVolumes" . | nindent 8 }}
        {{- if .Values.cluster.enabled }}
        - name: cluster
          configMap:
            name: {{ $name }}
        {{- end }}
        {{- if $replicates }}
        - name: role
          emptyDir: { medium: Memory }
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  {{- $size := .Values.persistence.size | default (ternary "2Gi" "4Gi" (not .Values.persistence.appendOnly)) }}
  {{- include "ebbcache.dataClaim" (dict "root" . "size" $size) | nindent 2 }}
  {{- end }}
