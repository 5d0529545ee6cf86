apiVersion: v1
kind: ConfigMap
{{ include "interlock.metadata" (list $ "kube-interlock-config" .Release.Namespace) }}
data:
  config.yaml: |
    {{- include "interlock.config" . | nindent 4 }}
