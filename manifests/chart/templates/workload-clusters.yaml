{{- if .Values.workloadClusters.enabled }}
# Cluster API keeps each workload cluster's kubeconfig and etcd CA in Secrets named after the cluster. RBAC cannot
# match a pattern, so this allows reading any Secret whose name is known, wherever the role is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "interlock.clusterMetadata" (list $ "kube-interlock-workload-clusters") }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get]
{{- range .Values.workloadClusters.namespaces | default (list "") }}
---
{{ include "interlock.binding" (dict "root" $ "name" "kube-interlock-workload-clusters" "namespace" . "roleKind" "ClusterRole") }}
{{- end }}
{{- end }}
