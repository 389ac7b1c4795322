apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: ledger
spec:
  {{- if ne .Values.kind "DaemonSet" }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- with .Values.workload }}{{ toYaml . | nindent 2 }}{{ end }}
  selector:
    matchLabels: { app: ledger, tier: {{ .Values.tier }} }
  template:
    metadata:
      labels: { app: ledger, tier: {{ .Values.tier }} }
      annotations: { hrtop.test/behaviour: {{ .Values.behaviour }} }
    spec:
      {{- with .Values.pod }}{{ toYaml . | nindent 6 }}{{ end }}
      containers:
        - name: server
          image: registry.example.com/ledger:{{ .Values.tag }}
          {{- with .Values.container }}{{ toYaml . | nindent 10 }}{{ end }}
      {{- if .Values.storageClass }}
      volumes:
        - name: books
          persistentVolumeClaim: { claimName: ledger-books }
      {{- end }}
