# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: v1
kind: Service
metadata:
  name: kube-interlock
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/component: guard
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: ops
      port: 8080
      targetPort: ops
