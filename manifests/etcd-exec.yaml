# Generated from the chart by `npm run manifests`. Do not edit.
# Running etcdctl in an etcd pod. RBAC cannot know the pods' names. A WebSocket is opened with `get`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-etcd
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-etcd
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-etcd
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
