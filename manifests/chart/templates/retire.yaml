{{- if dig "controlPlane" "retire" true .Values.config -}}
# Starting the helper that stops a deleted Machine's API server, where this cluster manages its own Machines.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-retire" "kube-system") }}
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create]
---
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-retire" "namespace" "kube-system") }}
{{- end }}
