const KINDS_BY_VERSION = {
  v1: 'ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount',
  'apps/v1': 'DaemonSet Deployment ReplicaSet StatefulSet',
  'batch/v1': 'Job',
  'policy/v1': 'PodDisruptionBudget',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'coordination.k8s.io/v1': 'Lease',
  'networking.k8s.io/v1': 'NetworkPolicy',
  'rbac.authorization.k8s.io/v1': 'ClusterRole ClusterRoleBinding Role RoleBinding',
  'apiregistration.k8s.io/v1': 'APIService',
  'apiextensions.k8s.io/v1': 'CustomResourceDefinition',
  'admissionregistration.k8s.io/v1': 'MutatingWebhookConfiguration ValidatingWebhookConfiguration',
};

/**
 * The URL path of a collection or an object.
 * A kind is a built-in one ("Pod") or is written in full ("cluster.x-k8s.io/v1beta2/Machine").
 */
export function resourcePath(kind: string, namespace?: string, name?: string): string {
  const slash = kind.lastIndexOf('/');
  const apiVersion =
    slash >= 0
      ? kind.slice(0, slash)
      : Object.entries(KINDS_BY_VERSION).find(([, kinds]) => kinds.split(' ').includes(kind))?.[0];
  if (!apiVersion) throw new Error(`Write the kind ${kind} in full, as GROUP/VERSION/${kind}.`);
  const parts = [
    apiVersion === 'v1' ? 'api' : 'apis',
    apiVersion,
    namespace && `namespaces/${namespace}`,
    pluralOf(kind.slice(slash + 1).toLowerCase()),
    name,
  ];
  return `/${parts.filter(Boolean).join('/')}`;
}

/** The URL path of "NAMESPACE/NAME", or of "NAME" for a kind that has no namespace. */
export function objectPath(kind: string, reference: string): string {
  const [first, second] = reference.split('/');
  return second === undefined ? resourcePath(kind, undefined, first) : resourcePath(kind, first, second);
}

export function referenceTo(object: { metadata?: { namespace?: string; name?: string } }): string {
  return [object.metadata?.namespace, object.metadata?.name].filter(Boolean).join('/');
}

export function pluralOf(kind: string): string {
  if (kind === 'endpoints') return kind;
  if (kind.endsWith('s')) return `${kind}es`;
  return kind.endsWith('y') ? `${kind.slice(0, -1)}ies` : `${kind}s`;
}
