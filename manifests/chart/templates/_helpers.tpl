{{- /* A cluster has one guard, and the command line finds it by name, so no name depends on the release. */ -}}

{{- define "interlock.name" -}}
app.kubernetes.io/name: kube-interlock
{{- end }}

{{- /* A Deployment's selector cannot be changed, so it has none of the other labels. */ -}}
{{- define "interlock.selector" -}}
{{ include "interlock.name" . }}
app.kubernetes.io/component: guard
{{- end }}

{{- define "interlock.labels" -}}
{{ include "interlock.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* The metadata of an object outside any namespace. Takes (list $ NAME). */ -}}
{{- define "interlock.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "interlock.labels" (first .) | nindent 4 }}
{{- end }}

{{- /* Takes (list $ NAME NAMESPACE). */ -}}
{{- define "interlock.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ index . 2 | quote }}
  labels:
    {{- include "interlock.labels" (first .) | nindent 4 }}
{{- end }}

{{- /* Binds a role to the guard. Takes (dict "root" $ "name" ROLE), and "namespace" for a Role. */ -}}
{{- define "interlock.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
{{- if .namespace }}
kind: RoleBinding
{{ include "interlock.metadata" (list .root .name .namespace) }}
{{- else }}
kind: ClusterRoleBinding
{{ include "interlock.clusterMetadata" (list .root .name) }}
{{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .roleKind | default (empty .namespace | ternary "ClusterRole" "Role") }}
  name: {{ .name }}
subjects:
{{- if .subjects }}
  {{- toYaml .subjects | nindent 2 }}
{{- else }}
  - kind: ServiceAccount
    name: kube-interlock
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- define "interlock.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- /* The configuration file: the user's settings over those that other values imply. */ -}}
{{- define "interlock.config" -}}
{{- $implied := dict }}
{{- if .Values.etcd.secretName }}
{{- $dir := "/etc/kube-interlock/etcd" }}
{{- $_ := set $implied "etcd" (dict "caFile" (print $dir "/ca.crt") "certFile" (print $dir "/tls.crt") "keyFile" (print $dir "/tls.key")) }}
{{- end }}
{{- mustMergeOverwrite $implied .Values.config | toYaml }}
{{- end }}
