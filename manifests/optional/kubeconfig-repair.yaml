# Generated from the chart by `npm run manifests`. Do not edit.
# Lets a repair re-point a workload cluster's kubeconfig Secret. It allows changing any Secret where it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-interlock-kubeconfig-repair
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-interlock-kubeconfig-repair
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-interlock-kubeconfig-repair
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
