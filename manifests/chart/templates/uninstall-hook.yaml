{{- if .Values.uninstallHook.enabled }}
apiVersion: batch/v1
kind: Job
{{ include "interlock.metadata" (list $ "kube-interlock-uninstall" .Release.Namespace) }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  # Within Helm's default timeout, so that a failure shows as the Job's own.
  activeDeadlineSeconds: 270
  template:
    metadata:
      labels:
        {{- $own := merge (dict "app.kubernetes.io/component" "uninstall") (include "interlock.name" . | fromYaml) }}
        {{- mustMergeOverwrite (deepCopy .Values.podLabels) $own | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "interlock.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          # No configuration and no volumes: a bad edit or a missing Secret must not stand in the way of leaving.
          args: [uninstall{{ if not .Values.uninstallHook.keepHistory }}, --purge{{ end }}]
          {{- include "interlock.container" . | nindent 10 }}
{{- end }}
