import { distinct } from '../../../base/text.ts';
import { resourceOf } from '../../../kube/kinds.ts';
import { cel, type Match, requestsTo } from '../../../kube/match.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { namespacesWhereSecrets } from '../../../topology/secret-access.ts';
import { ADDRESS_CONFIG_MAPS, KUBECONFIG_SUFFIX } from '../copies.ts';

/** Writes to the objects that a repair changes. Only a write that changes their content can change the address. */
export function copyMatches(view: ClusterView, phase: Match['phase']): Match[] {
  const named = ADDRESS_CONFIG_MAPS.map(({ namespace, name }) => `${namespace}/${name}`);
  const writes = (name: string, resource: string, field: string, isCopy: string): Match => ({
    name: phase === 'mutate' ? `correct-${name}` : name,
    phase,
    rules: [requestsTo(resource, phase === 'mutate' ? ['UPDATE'] : ['CREATE', 'UPDATE'])],
    conditions: [
      { name: 'holder', expression: `has(request.name) && ${isCopy}` },
      {
        name: 'changed',
        expression: `oldObject == null || !has(object.${field}) || !has(oldObject.${field}) || object.${field} != oldObject.${field}`,
      },
    ],
  });
  const secrets: Match = {
    ...writes('kubeconfig-secrets', 'secrets', 'data', `request.name.endsWith(${cel(KUBECONFIG_SUFFIX)})`),
    // A new cluster's Secret is written before anything serves its address.
    rules: [requestsTo('secrets', ['UPDATE'])],
    withLabel: 'cluster.x-k8s.io/cluster-name',
    // A review holds the whole object, so a Secret may reach the webhook only where the guard may read it anyway.
    namespaces: namespacesWhereSecrets(view, 'readable'),
  };
  return [
    {
      ...writes('address-configmaps', 'configmaps', 'data', `request.namespace + "/" + request.name in ${cel(named)}`),
      namespaces: distinct(ADDRESS_CONFIG_MAPS.map(({ namespace }) => namespace)),
    },
    writes('address-daemonsets', resourceOf('DaemonSet'), 'spec', 'request.name == "cilium"'),
    ...(secrets.namespaces?.length ? [secrets] : []),
  ];
}

export function addressMatches(view: ClusterView): Match[] {
  const endpoints: Match = {
    name: 'cluster-endpoints',
    phase: 'validate',
    rules: [requestsTo(resourceOf('Cluster'), ['UPDATE'])],
    conditions: [
      {
        name: 'endpoint-changed',
        expression:
          'has(oldObject.spec) && has(oldObject.spec.controlPlaneEndpoint) && (!has(object.spec.controlPlaneEndpoint)' +
          ' || object.spec.controlPlaneEndpoint != oldObject.spec.controlPlaneEndpoint)',
      },
    ],
  };
  return [...copyMatches(view, 'validate'), ...(view.list('Cluster').length > 0 ? [endpoints] : [])];
}
