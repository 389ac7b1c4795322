{{- with .Values.auth }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "metadata" $ | nindent 2 }}
type: Opaque
data:
  password: {{ .password | b64enc }}
{{- end }}
