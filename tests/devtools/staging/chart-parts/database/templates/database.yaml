apiVersion: example.com/v1
kind: Database
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  instances: 2
  storage: 20Gi
