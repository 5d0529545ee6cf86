{{- /* What the rules read of a whole cluster. Takes the verbs for its lists, as text. */ -}}
{{- define "interlock.reads" -}}
- apiGroups: ['']
  resources: [endpoints, namespaces, nodes, persistentvolumeclaims, pods, services]
  verbs: {{ . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: {{ . }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: {{ . }}
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: {{ . }}
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: {{ . }}
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: {{ . }}
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: {{ . }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: {{ . }}
- apiGroups: [cilium.io]
  resources: [ciliumclusterwidenetworkpolicies, ciliumnetworkpolicies]
  verbs: {{ . }}
- apiGroups: [crd.projectcalico.org, projectcalico.org]
  resources: [globalnetworkpolicies, networkpolicies]
  verbs: {{ . }}
- apiGroups: [policy.networking.k8s.io]
  resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies]
  verbs: {{ . }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: {{ . }}
- apiGroups: [cluster.x-k8s.io]
  resources: [clusterclasses, clusters, machines]
  verbs: {{ . }}
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: {{ . }}
- apiGroups: [machine.openshift.io]
  resources: [machines]
  verbs: {{ . }}
- apiGroups: [config.openshift.io]
  resources: [clusteroperators, clusterversions]
  verbs: {{ . }}
- apiGroups: ['']
  resources: [pods]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [kube-interlock]
  verbs: [get]
- nonResourceURLs: [/readyz]
  verbs: [get]
{{- end }}
