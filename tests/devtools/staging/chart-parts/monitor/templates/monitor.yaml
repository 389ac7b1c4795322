apiVersion: example.com/v1
kind: Monitor
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  service: {{ .Release.Name }}
  path: /metrics
  interval: 15s
