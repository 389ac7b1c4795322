apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "metadata" . | nindent 2 }}
  {{- with .Values.auth }}
  {{- /* The bug in the mysql story: only the pod template's annotations restart pods. */}}
  annotations:
    checksum/secret: {{ toJson . | sha256sum | trunc 16 | quote }}
  {{- end }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicaCount }}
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
        - name: {{ .Chart.Name }}
          image: {{ include "image" . }}
          ports:
            - name: main
              containerPort: {{ .Values.port }}
          {{- if .Values.auth }}
          env:
            - name: {{ upper .Chart.Name }}_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ .Release.Name }}
                  key: password
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
