apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "account" . }}
      containers:
        - name: agent
          image: {{ include "image" . }}
          args:
            {{- range .Values.collectors }}
            - --collector.{{ . }}
            {{- end }}
          ports:
            - name: main
              containerPort: {{ .Values.port }}
