# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
