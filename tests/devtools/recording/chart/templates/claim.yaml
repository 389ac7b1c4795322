{{- with .Values.storageClass }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger-books
  annotations: { hrtop.test/behaviour: wait }
spec:
  storageClassName: {{ . }}
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 5Gi }
{{- end }}
