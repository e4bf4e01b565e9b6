{{- if (.Values.sentinel).enabled }}
{{- $name := printf "%s-sentinel" (include "ebbcache.name" .) }}
# What clients ask for the primary. It also gives each Sentinel its name.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "ebbcache.sentinelMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "ebbcache.sentinelSelector" . | nindent 4 }}
  ports:
    - { name: sentinel, port: 26379, targetPort: sentinel }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "ebbcache.sentinelMetadata" . | nindent 2 }}
spec:
  replicas: 3
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  # Time to meet the others before the next one is replaced.
  minReadySeconds: 10
  persistentVolumeClaimRetentionPolicy:
    {{- include "ebbcache.whenDeleted" . | nindent 4 }}
  selector:
    matchLabels:
      {{- include "ebbcache.sentinelSelector" . | nindent 6 }}
      {{- include "ebbcache.modeLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ebbcache.sentinelSelector" . | nindent 8 }}
        {{- include "ebbcache.modeLabels" . | nindent 8 }}
      annotations:
        {{- include "ebbcache.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "ebbcache.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      affinity:
        {{- include "ebbcache.spread" (include "ebbcache.sentinelSelector" .) | nindent 8 }}
      containers:
        - name: sentinel
          {{- include "ebbcache.sentinelScript" (dict "root" . "task" "watch" "service" $name) | nindent 10 }}
          ports:
            - name: sentinel
              containerPort: 26379
          readinessProbe:
            tcpSocket: { port: sentinel }
            periodSeconds: 2
          {{- if .Values.tls.existingSecret }}
          # Sentinel reads its certificates once, so renewed ones must restart it.
          livenessProbe:
            exec:
              command: [sh, -c, 'cat "$TLS_DIR"/*.crt | cmp - "$CONFIG.certificates"']
          {{- end }}
      volumes:
        {{- include "ebbcache.secretVolumes" . | nindent 8 }}
        {{- if not .Values.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  # If every pod stops at once, this remembers which snapshot is the primary's.
  {{- include "ebbcache.dataClaim" (dict "root" . "size" "16Mi") | nindent 2 }}
  {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  {{- include "ebbcache.sentinelMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "ebbcache.sentinelSelector" . | nindent 6 }}
{{- end }}
{{- end }}
