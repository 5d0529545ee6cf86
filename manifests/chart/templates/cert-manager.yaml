{{- $namespace := .Release.Namespace }}
{{- with .Values.certificate.certManager }}
{{- if .enabled }}
{{- if $.Values.certificate.secretName }}
{{- fail "set certificate.secretName or certificate.certManager.enabled, not both" }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "interlock.metadata" (list $ "kube-interlock" $namespace) }}
spec:
  secretName: kube-interlock-tls
  dnsNames: [kube-interlock.{{ $namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- .issuerRef | default (dict "kind" "Issuer" "name" "kube-interlock-ca") | toYaml | nindent 4 }}
{{- if not .issuerRef }}
---
# Replicas see a renewed certificate at different times. Under a lasting CA, the old and the new one both verify.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "interlock.metadata" (list $ "kube-interlock-ca" $namespace) }}
spec:
  secretName: kube-interlock-ca
  isCA: true
  commonName: kube-interlock-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: kube-interlock-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "interlock.metadata" (list $ "kube-interlock-ca" $namespace) }}
spec:
  ca:
    secretName: kube-interlock-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "interlock.metadata" (list $ "kube-interlock-self-signed" $namespace) }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
{{- end }}
