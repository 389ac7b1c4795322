apiVersion: v1
kind: Service
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "selector" . | nindent 4 }}
  ports:
    - name: main
      port: {{ .Values.port }}
      targetPort: main
