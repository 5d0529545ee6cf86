# Generated from the chart by `npm run manifests`. Do not edit.
# Starting the helper that stops a deleted Machine's API server, where this cluster manages its own Machines.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-retire
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-retire
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-retire
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
