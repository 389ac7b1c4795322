# What hrtop needs to show everything and change nothing.
#
#   kubectl create clusterrolebinding hrtop --clusterrole hrtop-viewer --group on-call
#   kubectl create rolebinding hrtop --clusterrole hrtop-viewer --group shop-team -n shop
#
# Helm keeps its history in Secrets, and RBAC cannot narrow a grant by label: this role reads every Secret in its scope.
# Any rule may be left out. What it covered is then reported as a blind spot.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hrtop-viewer
rules:
  # Helm's records, and the values that HelmReleases refer to.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io, helm.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, helmrepositories, gitrepositories, ocirepositories, buckets, externalartifacts]
    verbs: [get, list, watch]
  # What applies the HelmReleases from Git.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [resourcesets]
    verbs: [get, list, watch]
  # Whether each release is serving, and whether Flux's controllers are up.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch]
  # To notice at once that Flux has been installed, and to judge the CRDs that charts make.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Why a release is failing, or its service is down.
  - apiGroups: [""]
    resources: [pods, events, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log, namespaces, nodes]
    verbs: [get]
  # The other objects of releases, to judge them and to compare them with the manifest.
  - apiGroups: [""]
    resources: [services, serviceaccounts, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  # What claims and Ingresses wait for, and the custom resources that charts often have. Add the other kinds that your
  # charts make: an object that may not be listed is not judged.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups:
      - apiregistration.k8s.io
      - bitnami.com
      - cert-manager.io
      - external-secrets.io
      - flagger.app
      - gateway.networking.k8s.io
      - keda.sh
      - monitoring.coreos.com
      - postgresql.cnpg.io
      - rabbitmq.com
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch]
