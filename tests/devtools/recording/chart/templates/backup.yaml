{{- with .Values.backup }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ledger-backup
spec:
  schedule: {{ .schedule | quote }}
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          annotations: { hrtop.test/behaviour: wait }
        spec:
          restartPolicy: Never
          containers:
            - name: dump
              image: registry.example.com/ledger:{{ $.Values.tag }}
{{- end }}
