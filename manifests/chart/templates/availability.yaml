apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "interlock.metadata" (list $ "kube-interlock" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  # A broken guard must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "interlock.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "interlock.clusterMetadata" (list $ "kube-interlock") }}
description: The highest priority outside the system classes, which some platforms keep to their own namespaces.
value: 1000000000
{{- end }}
