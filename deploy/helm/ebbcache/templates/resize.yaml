{{/*
Helm would remove pods before they have handed their keys over, and tell no running pod of the new
list. So this hook makes the change itself, and leaves Helm nothing to do for it.
*/}}
{{- define "ebbcache.resizeHook" -}}
name: {{ include "ebbcache.name" .root }}-resize
{{ include "ebbcache.metadata" .root }}
annotations:
  helm.sh/hook: pre-upgrade,pre-rollback
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.cluster.enabled }}
{{- $name := include "ebbcache.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ebbcache.resizeHook" (dict "root" . "weight" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ebbcache.resizeHook" (dict "root" . "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [{{ $name }}]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets/scale]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- if (.Values.sentinel).enabled }}
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [{{ $name }}-sentinel]
    verbs: [get, patch]
  {{- end }}
  # Every pod that the release can have, since those that leave need the list too.
  - apiGroups: [""]
    resources: [pods, pods/exec]
    resourceNames: &pods [{{ range until 1000 }}{{ if . }}, {{ end }}{{ $name }}-{{ . }}{{ end }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec]
    resourceNames: *pods
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "ebbcache.resizeHook" (dict "root" . "weight" 1) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-resize }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-resize, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "ebbcache.resizeHook" (dict "root" . "weight" 2) | nindent 2 }}
spec:
  activeDeadlineSeconds: {{ .Values.cluster.resizeTimeoutSeconds }}
  backoffLimit: 2
  template:
    spec:
      {{- include "ebbcache.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}-resize
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: resize
          image: {{ .Values.cluster.resizeImage | quote }}
          {{- include "ebbcache.confined" . | nindent 10 }}
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { cpu: 1, memory: 256Mi }
          env:
            - name: NAME
              value: {{ $name }}
            {{- if (.Values.sentinel).enabled }}
            - name: SENTINELS
              value: {{ $name }}-sentinel
            {{- end }}
            - name: NODES
              value: {{ include "ebbcache.nodes" . }}
          command:
            - sh
            - -c
            - |
              {{- include "ebbcache.script" (.Files.Get "resize.sh") | nindent 14 }}
{{- end }}
