# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-interlock-config
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
data:
  config.yaml: |
    mode: enforce
