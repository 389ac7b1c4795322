{{- with .Values.database }}
apiVersion: example.com/v1
kind: Database
metadata:
  name: ledger-db
spec:
  version: {{ .version | quote }}
{{- end }}
