apiVersion: v1
kind: ConfigMap
metadata:
  name: ledger-settings
data:
  currency: {{ .Values.currency }}
  {{- with .Values.mail }}
  sender: {{ required "mail.sender must be set" .sender }}
  {{- end }}
