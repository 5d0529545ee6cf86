{{- if .Values.workloadClusters.repairKubeconfigs }}
{{- if not .Values.workloadClusters.enabled }}
{{- fail "workloadClusters.repairKubeconfigs needs workloadClusters.enabled" }}
{{- end }}
# Lets a repair re-point a workload cluster's kubeconfig Secret. It allows changing any Secret where it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "interlock.clusterMetadata" (list $ "kube-interlock-kubeconfig-repair") }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [patch]
{{- range .Values.workloadClusters.namespaces | default (list "") }}
---
{{ include "interlock.binding" (dict "root" $ "name" "kube-interlock-kubeconfig-repair" "namespace" . "roleKind" "ClusterRole") }}
{{- end }}
{{- end }}
