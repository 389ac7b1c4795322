apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "account" . }}
  labels:
    {{- include "labels" . | nindent 4 }}
