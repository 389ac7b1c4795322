apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-flush-cache
  labels:
    {{- include "labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: flush
          image: {{ include "image" . }}
          args:
            - flush-cache
