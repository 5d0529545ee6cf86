{{- if and (dig "etcd" "exec" true .Values.AsMap) (not .Values.etcd.secretName) }}
{{- $default := .Capabilities.APIVersions.Has "config.openshift.io/v1" | ternary "openshift-etcd" "kube-system" }}
{{- $namespace := dig "etcd" "namespace" "" .Values.AsMap | default $default -}}
# Running etcdctl in an etcd pod. RBAC cannot know the pods' names. A WebSocket is opened with `get`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "interlock.metadata" (list $ "kube-interlock-etcd" $namespace) }}
rules:
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [create, get]
---
{{ include "interlock.binding" (dict "root" . "name" "kube-interlock-etcd" "namespace" $namespace) }}
{{- end }}
