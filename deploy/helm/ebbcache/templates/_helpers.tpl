{{/* Short enough for the suffixes that Kubernetes adds. */}}
{{- define "ebbcache.name" -}}
{{- $name := ternary .Release.Name (printf "%s-ebbcache" .Release.Name) (contains "ebbcache" .Release.Name) -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,49}$" $name) -}}
{{- fail "the release's name must start with a letter, and have no dot and at most 41 characters" -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "ebbcache.selector" -}}
app.kubernetes.io/name: ebbcache
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ebbcache.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "ebbcache.selector" . | nindent 2 }}
{{- end }}

{{/* What follows a Service's name in DNS. */}}
{{- define "ebbcache.domain" -}}
{{ .Release.Namespace }}.svc{{ with .Values.clusterDomain }}.{{ . }}{{ end }}
{{- end }}

{{/* What follows a pod's name in its address. */}}
{{- define "ebbcache.addressSuffix" -}}
.{{ include "ebbcache.name" . }}-nodes.{{ include "ebbcache.domain" . }}:6379
{{- end }}

{{/* With --reuse-values it may be missing. */}}
{{- define "ebbcache.positionSize" -}}
{{ .Values.cluster.podsPerPosition | default 1 | int }}
{{- end }}

{{/* A selector cannot change, so pods that differ in these never run side by side. */}}
{{- define "ebbcache.modeLabels" -}}
ebbcache/cluster: {{ quote .Values.cluster.enabled }}
{{- if (.Values.sentinel).enabled }}
ebbcache/sentinel: "true"
{{- if .Values.cluster.enabled }}
ebbcache/podsPerPosition: {{ include "ebbcache.positionSize" . | quote }}
{{- end }}
{{- end }}
{{- if and .Values.clusterDomain (or .Values.cluster.enabled (.Values.sentinel).enabled) }}
ebbcache/clusterDomain: {{ quote .Values.clusterDomain }}
{{- end }}
{{- end }}

{{- define "ebbcache.nodes" -}}
{{- $size := include "ebbcache.positionSize" . -}}
{{- range $ordinal := until (int .Values.replicas) -}}
{{ if mod $ordinal $size }}+{{ else if $ordinal }} {{ end }}{{ include "ebbcache.name" $ }}-{{ $ordinal }}{{ include "ebbcache.addressSuffix" $ }}
{{- end -}}
{{- end }}

{{/* What all pods have in common. */}}
{{- define "ebbcache.pod" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default (dict "runAsUser" 65534 "runAsGroup" 65534)) }}
{{- $usual := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* Only this group may read the Secrets. */}}
{{- with $context.runAsGroup }}{{ $_ := set $usual "fsGroup" . }}{{ end -}}
enableServiceLinks: false
securityContext: {{ toJson (mergeOverwrite $usual $context) }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "ebbcache.podAnnotations" -}}
# The password is read at start-up, so a new one must replace the pods.
ebbcache/auth: {{ sha256sum .Values.auth.password | trunc 8 | quote }}
{{- with .Values.podAnnotations }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}

{{/* Prefers a different machine for each pod that has these labels. */}}
{{- define "ebbcache.spread" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- . | nindent 12 }}
{{- end }}

{{- define "ebbcache.secretVolumes" -}}
- name: auth
  secret:
    secretName: {{ .Values.auth.existingSecret | default (include "ebbcache.name" .) | quote }}
    defaultMode: 0440
{{- with .Values.tls.existingSecret }}
- name: tls
  secret:
    secretName: {{ quote . }}
    defaultMode: 0440
{{- end }}
{{- end }}

{{/* A later release must not serve an old cache's values, but a log holds what nobody else has. */}}
{{- define "ebbcache.whenDeleted" -}}
whenDeleted: {{ if .Values.persistence.appendOnly }}Retain{{ else }}Delete{{ end }}
{{- end }}

{{- define "ebbcache.dataClaim" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .root.Values.persistence.storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests:
          storage: {{ .size }}
{{- end }}

{{/* Kubernetes reads $$ as $, and $(...) as a variable of its own. */}}
{{- define "ebbcache.script" -}}
{{ . | replace "\r" "" | replace "$" "$$" }}
{{- end }}

{{- define "ebbcache.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* YAML reads yes and no as booleans, and Helm reads a number as a float. */}}
{{- define "ebbcache.settingValue" -}}
{{- if kindIs "bool" . }}{{ ternary "yes" "no" . }}
{{- else if kindIs "float64" . }}{{ int64 . }}
{{- else }}{{ . }}
{{- end }}
{{- end }}

{{/* What the schema cannot say clearly. */}}
{{- define "ebbcache.checkValues" -}}
{{- if eq (empty .Values.auth.existingSecret) (empty .Values.auth.password) }}
{{- fail "set one of auth.existingSecret and auth.password" }}
{{- end }}
{{- if and .Values.auth.password (lt (len (trim .Values.auth.password)) 16) }}
{{- fail "auth.password needs 16 characters or more" }}
{{- end }}
{{- $size := include "ebbcache.positionSize" . | int }}
{{- if and .Values.cluster.enabled (.Values.sentinel).enabled }}
{{- if lt $size 2 }}
{{- fail "a cluster with sentinel.enabled needs cluster.podsPerPosition of 2 or more, which counts the primary" }}
{{- end }}
{{- if mod .Values.replicas $size }}
{{- fail "replicas counts all pods, so it must be a multiple of cluster.podsPerPosition" }}
{{- end }}
{{- if lt (int .Values.replicas) 3 }}
{{- fail "a cluster with sentinel.enabled needs replicas of 3 or more: of two nodes, each stops when the other dies" }}
{{- end }}
{{- $timeout := get (.Values.settings | default dict) "cluster-node-timeout" | default 3000 | int }}
{{- if lt (mul .Values.sentinel.downAfterSeconds 1000) (add $timeout 1000) }}
{{- fail "sentinel.downAfterSeconds must be at least a second above cluster-node-timeout, or a position could have two primaries" }}
{{- end }}
{{- else if gt $size 1 }}
{{- fail "cluster.podsPerPosition above 1 needs cluster.enabled and sentinel.enabled" }}
{{- end }}
{{- if (.Values.sentinel).enabled }}
{{- if lt (int .Values.replicas) 2 }}
{{- fail "sentinel.enabled needs replicas of 2 or more, which counts the primary" }}
{{- end }}
{{- if gt (len (include "ebbcache.name" .)) 43 }}
{{- fail "with sentinel.enabled, the release's name may have at most 34 characters" }}
{{- end }}
{{- range $name, $_ := .Values.settings }}
{{- if regexMatch "^((replica|slave)(of|-announce-.*)|(master|primary)user|tls-replication)$" $name }}
{{- fail (printf "settings.%s is set by the chart" $name) }}
{{- end }}
{{- end }}
{{- else if and (gt (int .Values.replicas) 1) (not .Values.cluster.enabled) }}
{{- fail "replicas above 1 needs cluster.enabled or sentinel.enabled, or each pod would hold its own value for a key" }}
{{- end }}
{{- if and .Values.tls.clientCertificates (not .Values.tls.existingSecret) }}
{{- fail "tls.clientCertificates needs tls.existingSecret" }}
{{- end }}
{{- if and .Values.persistence.appendOnly (not .Values.persistence.enabled) }}
{{- fail "persistence.appendOnly needs persistence.enabled, or the log would be deleted with its pod" }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if and (eq $name "appendonly") (ne (lower (include "ebbcache.settingValue" $value)) "no") }}
{{- fail "in place of settings.appendonly, set persistence.enabled and persistence.appendOnly" }}
{{- end }}
{{- if and $.Values.persistence.appendOnly (regexMatch "^append(only|dirname|filename)$" $name) }}
{{- fail (printf "settings.%s is set by the chart" $name) }}
{{- end }}
{{- if regexMatch "pass(-file)?$|auth$|^user$" $name }}
{{- fail (printf "settings.%s would put a password on a command line; use auth" $name) }}
{{- end }}
{{- if regexMatch "^(port|bind|dir|include|daemonize|unixsocket.*|metrics-port|cluster-(enabled|nodes|self)|tls-(port|auth-clients|.*-file))$" $name }}
{{- fail (printf "settings.%s is set by the chart" $name) }}
{{- end }}
{{- end }}
{{- end }}
