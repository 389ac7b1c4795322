{{- with .Values.test }}
apiVersion: v1
kind: Pod
metadata:
  name: ledger-balance-check
  annotations:
    helm.sh/hook: test
    hrtop.test/behaviour: {{ .behaviour }}
spec:
  restartPolicy: Never
  containers:
    - name: check
      image: registry.example.com/ledger:{{ $.Values.tag }}
{{- end }}
