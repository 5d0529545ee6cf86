{{- $namespace := .Release.Namespace }}
{{- $guardPods := dig "controlPlane" "guardPods" true .Values.config -}}
apiVersion: v1
kind: ServiceAccount
{{ include "interlock.metadata" (list $ "kube-interlock" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "interlock.clusterMetadata" (list $ "kube-interlock") }}
rules:
  {{- include "interlock.reads" "[list, watch]" | nindent 2 }}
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
  {{- if or $guardPods (dig "controlPlane" "retire" true .Values.config) }}
  # Cordoning a host that was drained although its cordon was refused, and marking one as retired.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [patch]
  {{- end }}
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
  {{- if dig "endpoints" "correct" true .Values.AsMap }}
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
  {{- end }}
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
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock") }}
---
# Its own state: reservations, the leader's Lease, the audit history and its certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock" $namespace) }}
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
    verbs: [delete{{ if $guardPods }}, create, update{{ end }}]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [delete{{ if $guardPods }}, create, patch{{ end }}]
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
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock" "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-control-plane" "kube-system") }}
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
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-control-plane" "namespace" "kube-system") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-cluster-info" "kube-public") }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get, list, watch, patch]
---
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-cluster-info" "namespace" "kube-public") }}
---
# The control-plane kubelets' Leases, one by one. RBAC cannot know their names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-node-leases" "kube-node-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-node-leases" "namespace" "kube-node-lease") }}
---
# A restarted kube-proxy proves that it reached the API with an Event on its Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-node-events" "default") }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [list]
---
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-node-events" "namespace" "default") }}
