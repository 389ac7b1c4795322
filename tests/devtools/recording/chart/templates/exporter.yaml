{{- with .Values.exporter }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger-exporter
spec:
  selector:
    matchLabels: { app: ledger-exporter }
  template:
    metadata:
      labels: { app: ledger-exporter }
    spec:
      containers:
        - name: exporter
          image: registry.example.com/exporter:{{ .tag }}
{{- end }}
