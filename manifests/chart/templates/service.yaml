apiVersion: v1
kind: Service
{{ include "interlock.metadata" (list $ "kube-interlock" .Release.Namespace) }}
spec:
  selector:
    {{- include "interlock.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: ops
      port: 8080
      targetPort: ops
