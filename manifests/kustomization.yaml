# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - availability.yaml
  - config.yaml
  - deployment.yaml
  - etcd-exec.yaml
  - namespace.yaml
  - network-policy.yaml
  - rbac.yaml
  - retire.yaml
  - service.yaml
  - webhooks.yaml
sortOptions:
  order: legacy
  legacySortOptions:
    orderFirst:
      - Namespace
      - ServiceAccount
    orderLast:
      - ClusterRole
      - ClusterRoleBinding
