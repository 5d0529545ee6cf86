{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "interlock.clusterMetadata" (list $ (quote .Release.Namespace)) }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
