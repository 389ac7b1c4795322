replicaCount: 1
image:
  registry: registry.example.com
  tag: ""
port: 7000
resources:
  requests:
    cpu: 500m
    memory: 1Gi
