{{- define "ebbcache.sentinelSelector" -}}
app.kubernetes.io/name: ebbcache-sentinel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ebbcache.sentinelMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "ebbcache.sentinelSelector" . | nindent 2 }}
{{- end }}

{{/* A container that runs sentinel.sh for a task, in a pod that a Service names. */}}
{{- define "ebbcache.sentinelScript" -}}
{{- $name := include "ebbcache.name" .root }}
{{- $values := .root.Values }}
{{- $domain := include "ebbcache.domain" .root }}
{{- $isNode := eq .task "node" -}}
image: {{ $values.sentinel.image | quote }}
{{ include "ebbcache.confined" .root }}
resources:
  requests: { cpu: 50m, memory: 32Mi }
  limits: { memory: 128Mi }
env:
  - name: POD_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name
  - name: SELF
    value: $(POD_NAME).{{ .service }}.{{ $domain }}
  {{- if $values.cluster.enabled }}
  - name: NODE_PATTERN
    value: {{ $name }}-#.{{ $name }}-nodes.{{ $domain }}
  - name: POSITION_SIZE
    value: {{ include "ebbcache.positionSize" .root | quote }}
  {{- /* Only for Sentinels, so that a change of replicas restarts no node. */}}
  {{- if not $isNode }}
  - name: POSITIONS
    value: {{ div $values.replicas (include "ebbcache.positionSize" .root) | quote }}
  {{- end }}
  {{- else }}
  - name: NODES
    value: {{ range until (int $values.replicas) }} {{ $name }}-{{ . }}.{{ $name }}-nodes.{{ $domain }}{{ end }}
  {{- end }}
  - name: SENTINELS
    value: {{ range until 3 }} {{ $name }}-sentinel-{{ . }}.{{ $name }}-sentinel.{{ $domain }}{{ end }}
  - name: PASSWORD_FILE
    value: /etc/ebbcache/auth/password
  {{- if $isNode }}
  - name: DATA_DIR
    value: /data
  - name: CONFIG
    value: /etc/ebbcache/role/role.conf
  {{- if $values.persistence.appendOnly }}
  - name: LOG_MANIFEST
    value: /data/appendonlydir/appendonly.aof.manifest
  {{- end }}
  {{- else }}
  - name: CONFIG
    value: /data/sentinel.conf
  - name: DOWN_AFTER_MS
    value: {{ mul $values.sentinel.downAfterSeconds 1000 | quote }}
  - name: TLS_AUTH_CLIENTS
    value: {{ ternary "yes" "no" $values.tls.clientCertificates | quote }}
  {{- end }}
  {{- if $values.tls.existingSecret }}
  - name: TLS_DIR
    value: /etc/ebbcache/tls
  {{- end }}
volumeMounts:
  - { name: data, mountPath: /data }
  - { name: auth, mountPath: /etc/ebbcache/auth, readOnly: true }
  {{- if $isNode }}
  - { name: role, mountPath: /etc/ebbcache/role }
  {{- end }}
  {{- if $values.tls.existingSecret }}
  - { name: tls, mountPath: /etc/ebbcache/tls, readOnly: true }
  {{- end }}
command:
  - sh
  - -c
  - |
    {{- include "ebbcache.script" (.root.Files.Get "sentinel.sh") | nindent 4 }}
  - sentinel.sh
  - {{ .task }}
{{- end }}
