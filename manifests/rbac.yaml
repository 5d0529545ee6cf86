# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-interlock
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-interlock
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [endpoints, namespaces, nodes, persistentvolumeclaims, pods, services]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch]
  - apiGroups: [cilium.io]
    resources: [ciliumclusterwidenetworkpolicies, ciliumnetworkpolicies]
    verbs: [list, watch]
  - apiGroups: [crd.projectcalico.org, projectcalico.org]
    resources: [globalnetworkpolicies, networkpolicies]
    verbs: [list, watch]
  - apiGroups: [policy.networking.k8s.io]
    resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusterclasses, clusters, machines]
    verbs: [list, watch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators, clusterversions]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kube-interlock]
    verbs: [get]
  - nonResourceURLs: [/readyz]
    verbs: [get]
  # Whether its own namespace is still there, and whether a host's removal has begun.
  - apiGroups: ['']
    resources: [namespaces, nodes]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io, machine.openshift.io]
    resources: [machines]
    verbs: [get]
  # The hook on a Machine. It takes that off when retiring is turned off.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [patch]
  # Cordoning a host that was drained although its cordon was refused, and marking one as retired.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [patch]
  # Its own registration, and no other.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kube-interlock]
    verbs: [update, delete]
  # Withdrawing a pod and putting it back. Changing its owner can take `delete`, and so do the guard pods.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, patch, delete]
  # Making a pod ready that still has the guard's old readiness gate.
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch]
  # Taking a pod that has ended out of rotation, when the endpoint controllers are late.
  - apiGroups: ['']
    resources: [endpoints]
    verbs: [update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [update]
  # OpenShift asks for this of whoever writes a pod's address there.
  - apiGroups: ['', discovery.k8s.io]
    resources: [endpoints/restricted, endpointslices/restricted]
    verbs: [create]
  # As a dry run, to learn whether an eviction would succeed. Only a guard pod is ever evicted.
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  # An Event on each object decided about.
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  # Holders of the API address whose namespace depends on how Calico or Cilium was installed.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kubernetes-services-endpoint]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [cilium]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-interlock
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-interlock
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
---
# Its own state: reservations, the leader's Lease, the audit history and its certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch]
  # The guard pods and their budget. It removes them when they are turned off.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [delete, create, update]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [delete, create, patch]
  - apiGroups: ['']
    resources: [limitranges]
    verbs: [list]
  # RBAC cannot limit `create` to a name.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [kube-interlock-identity]
    verbs: [get, list, watch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-control-plane
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  # Holders of the API address.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kube-proxy, kubeadm-config]
    verbs: [get, list, watch, patch]
  # OpenShift's bootstrap marker, and the CA that an address must present.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [bootstrap, kube-root-ca.crt]
    verbs: [list, watch]
  # Only its log says which address a kube-proxy that was never restarted still dials.
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  # Each API server is asked for this one often-written object, to find one that serves old data.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager]
    verbs: [get]
  # The reservation of a control-plane removal.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-interlock-control-plane]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-cluster-info
  namespace: "kube-public"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get, list, watch, patch]
---
# The control-plane kubelets' Leases, one by one. RBAC cannot know their names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-node-leases
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
# A restarted kube-proxy proves that it reached the API with an Event on its Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-interlock-node-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-control-plane
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-control-plane
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-cluster-info
  namespace: "kube-public"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-cluster-info
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-node-leases
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-node-leases
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-interlock-node-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-interlock-node-events
subjects:
  - kind: ServiceAccount
    name: kube-interlock
    namespace: "kube-interlock"
