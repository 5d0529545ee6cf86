# Generated from the chart by `npm run manifests`. Do not edit.
# Cluster API keeps each workload cluster's kubeconfig and etcd CA in Secrets named after the cluster. RBAC cannot
# match a pattern, so this allows reading any Secret whose name is known, wherever the role is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-interlock-workload-clusters
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-interlock-workload-clusters
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-interlock-workload-clusters
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
