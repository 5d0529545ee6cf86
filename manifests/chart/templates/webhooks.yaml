# The guard fills these in. They have no `webhooks` field, not even an empty one, so that applying them again leaves
# what it wrote alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "interlock.clusterMetadata" (list $ "kube-interlock") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "interlock.clusterMetadata" (list $ "kube-interlock") }}
