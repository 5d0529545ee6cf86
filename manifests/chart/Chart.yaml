apiVersion: v2
name: kube-interlock
description: An admission webhook and guard that makes routine Kubernetes maintenance invisible to the cluster's clients
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.30.0-0'
keywords: [admission-webhook, drain, etcd, cluster-api]
