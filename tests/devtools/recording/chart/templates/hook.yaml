{{- with .Values.hook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: ledger-migrate
  annotations:
    helm.sh/hook: {{ .event }}
    helm.sh/hook-delete-policy: {{ .deletePolicy | default "before-hook-creation" }}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: { hrtop.test/behaviour: {{ .behaviour }} }
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example.com/ledger:{{ $.Values.tag }}
{{- end }}
