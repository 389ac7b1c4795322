{{- with .Values.web }}
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  selector: { app: ledger, tier: {{ .tier }} }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: ledger
spec:
  rules:
    - host: ledger.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: ledger, port: { name: http } }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ledger
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: {{ $.Values.kind }}, name: ledger }
  minReplicas: {{ $.Values.replicas }}
  maxReplicas: 5
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ledger
{{- end }}
