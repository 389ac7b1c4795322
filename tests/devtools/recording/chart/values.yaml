kind: Deployment
replicas: 2
tag: 3.1.0
tier: backend
currency: EUR
# What tests/kubelet does with the pods.
behaviour: fine
# More fields for the workload's spec, the pod's spec and the container.
workload: {}
pod: {}
container: {}
# Each of these adds an object when it is set.
storageClass: null
exporter: null
hook: null
test: null
backup: null
database: null
# It adds a Service, an Ingress, an autoscaler and a ServiceAccount.
web: null
# It must have a sender when it is set.
mail: null
