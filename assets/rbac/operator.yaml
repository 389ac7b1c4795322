# What hrtop needs for every action. It includes all of hrtop-viewer.
#
#   kubectl create clusterrolebinding hrtop --clusterrole hrtop-operator --group on-call
#   kubectl create rolebinding hrtop --clusterrole hrtop-operator --group shop-team -n shop
#
# A rollback or a cleanup writes whatever the chart makes, so add the other kinds that your charts use.
# An action that lacks a right is refused before its first write, and names the right.
# An action also creates selfsubjectaccessreviews and selfsubjectreviews, which every user may do by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hrtop-operator
rules:
  # Helm's records, which are replaced whole, and the charts' own Secrets and ConfigMaps.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  # Reconcile, suspend, resume and edit values.
  - apiGroups: [helm.toolkit.fluxcd.io, helm.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, helmrepositories, gitrepositories, ocirepositories, buckets, externalartifacts]
    verbs: [get, list, watch, patch]
  # Reconcile from Git, and suspend or resume a Kustomization. Resume and the fix for stale values apply Git first.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, patch]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [resourcesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [source.extensions.fluxcd.io]
    resources: [artifactgenerators]
    verbs: [get, patch]
  # To warn when a plan goes beyond the service account that Flux deploys a release as.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # An object of any kind can own data, so a deletion first lists every kind. This reads everything in its scope.
  # Without it, a rollback or a cleanup keeps the objects that it would have deleted, and says why.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log, namespaces, nodes]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  # Restart, roll back, clean up and restore. Detaching an object from its owner takes `get` and `patch` on its kind.
  - apiGroups: [""]
    resources: [services, serviceaccounts, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # A restore binds a retained volume to its claim again.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # The fix that deletes a pod which blocks a StatefulSet's rollout.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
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
