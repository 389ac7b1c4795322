replicaCount: 1
image:
  registry: registry.example.com
  tag: ""
port: 8080
env: {}
config:
  logLevel: info
  requestTimeout: 30s
resources:
  requests:
    cpu: 100m
    memory: 256Mi
