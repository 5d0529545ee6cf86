{{- if .Values.readers }}
# Enough for `interlock check`, `can-remove` and `dump`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "interlock.clusterMetadata" (list $ "kube-interlock-read-only") }}
rules:
  {{- include "interlock.reads" "[list]" | nindent 2 }}
  - apiGroups: ['']
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [bootstrap, cluster-info, kube-proxy, kube-root-ca.crt, kubeadm-config, kubernetes-services-endpoint]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager, kube-interlock-leader, kube-scheduler]
    verbs: [get]
---
{{ include "interlock.binding" (dict "root" $ "name" "kube-interlock-read-only" "subjects" .Values.readers) }}
---
# The control-plane kubelets' Leases, one by one. RBAC cannot know their names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-read-only" "kube-node-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
{{ include "interlock.binding" (dict "root" $ "name" "kube-interlock-read-only" "namespace" "kube-node-lease" "subjects" .Values.readers) }}
---
# The guard's settings, its record of etcd's members, and the history that `interlock audit` lists.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-read-only" .Release.Namespace) }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
---
{{ include "interlock.binding" (dict "root" $ "name" "kube-interlock-read-only" "namespace" .Release.Namespace "subjects" .Values.readers) }}
{{- end }}
