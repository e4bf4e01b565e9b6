{{- if or .Values.cluster.enabled (not (.Values.sentinel).enabled) }}
# What clients connect to. In a cluster it leads to any ready node, which tells them of the others.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebbcache.name" . }}
  {{- include "ebbcache.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "ebbcache.selector" . | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
{{- end }}
# Gives each pod its name, also while it loads, so that no resolver caches the name as missing.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebbcache.name" . }}-nodes
  {{- include "ebbcache.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "ebbcache.selector" . | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
    - { name: metrics, port: 9379, targetPort: metrics }
