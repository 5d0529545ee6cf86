# No image is published: build the Dockerfile, push the result where your nodes can pull it, and name it here.
image:
  repository: kube-interlock
  tag: '' # the chart's appVersion
  digest: '' # sha256:…, in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The guard's configuration file (docs/reference/settings.md). Running replicas reload it.
config:
  mode: enforce

# By default the guard makes and rotates its own certificate, for the name kube-interlock.NAMESPACE.svc.
certificate:
  # A Secret of yours with tls.crt, tls.key and ca.crt.
  secretName: ''
  certManager:
    enabled: false
    issuerRef: {} # a CA of the chart's own

endpoints:
  # The right to update Endpoints and EndpointSlices, so that a late one can be corrected (docs/concepts/security.md).
  correct: true

etcd:
  # The right to run etcdctl in the etcd pods, and so in any pod of their namespace (docs/concepts/security.md).
  exec: true
  namespace: '' # kube-system, or on OpenShift openshift-etcd
  # In place of that, a Secret with ca.crt, tls.crt and tls.key: a client certificate for this cluster's etcd.
  secretName: ''

# This needs more than the default permissions (docs/guides/adopt.md).
workloadClusters:
  # Read the kubeconfig and etcd CA Secrets of Cluster API workload clusters.
  enabled: false
  # Also change the address in their kubeconfig Secrets.
  repairKubeconfigs: false
  namespaces: [] # all

# Who may run `check`, `can-remove`, `dump` and `audit`, as RBAC subjects. With none, the role is left out.
readers: []

# Creates the namespace, with the restricted Pod Security profile. For `helm template` and GitOps tools only:
# `helm install` needs the namespace before it applies anything.
createNamespace: false

replicas: 2
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  # No CPU limit: a throttled webhook delays the API server's callers.
  limits:
    memory: 512Mi
priorityClassName: '' # a class of the chart's own, just below the system ones
# The node's resolver is the one that kube-proxy and the kubelet use, and it works while Services do not.
dnsPolicy: Default
nodeSelector: {}
tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
  - key: node-role.kubernetes.io/master
    operator: Exists
    effect: NoSchedule
affinity:
  # There the guard can reach an API server on its own host when kube-proxy is broken.
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - key: node-role.kubernetes.io/control-plane
              operator: Exists
podAnnotations: {}
podLabels: {}
podSecurityContext: {} # added to the restricted profile; the image's user is 65532
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  enabled: true
  # Peers that may reach the webhook: your API servers, as ipBlocks. They are not pods, so the default is anyone.
  webhookFrom: []
  # Peers that may read the metrics. The default is any pod.
  metricsFrom:
    - namespaceSelector: {}
  # Egress rules. The default is none, which allows all: the guard probes addresses that it finds in the cluster.
  egress: []

# The first two need the Prometheus Operator's CRDs. The labels are those that your Prometheus and Grafana select on.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: '1'

# Runs `interlock uninstall` before Helm deletes anything, so that no pod or Machine stays held.
uninstallHook:
  enabled: true
  # Leave the audit history in the namespace.
  keepHistory: false
