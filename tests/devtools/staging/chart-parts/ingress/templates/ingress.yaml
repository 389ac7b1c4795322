apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  ingressClassName: nginx
  rules:
    - host: {{ .Release.Name }}.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ .Release.Name }}
                port:
                  name: main
