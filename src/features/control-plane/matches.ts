import type { Settings } from '../../config/config.ts';
import { type Kind, resourceOf } from '../../kube/kinds.ts';
import { cel, type Match, type Operations, requestsTo } from '../../kube/match.ts';
import type { ClusterView } from '../../kube/view.ts';
import { unlabelledHosts } from '../../topology/locate.ts';
import { CONTROL_PLANE_MACHINE, MACHINE_APIS, NODE_ROLES, REMOVAL_ANNOTATIONS } from '../../topology/roles.ts';
import { controlPlaneSettingsIn } from './settings.ts';

/** Deleting a control-plane Machine or Node, and the updates that remove such a Node. Heartbeats go to `nodes/status`. */
export function hostRemovalMatches(view: ClusterView, settings: Settings): Match[] {
  const { failClosed } = controlPlaneSettingsIn(settings);
  const becomes = (test: (node: string) => string): string => `(${test('object')}) && !(${test('oldObject')})`;
  const cordoned = becomes(
    (node) => `has(${node}.spec) && has(${node}.spec.unschedulable) && ${node}.spec.unschedulable`,
  );
  const annotated = becomes(
    (node) =>
      `has(${node}.metadata.annotations) && ${cel(REMOVAL_ANNOTATIONS)}.exists(key, ` +
      `key in ${node}.metadata.annotations && ${node}.metadata.annotations[key].matches("(?i)^true$"))`,
  );
  const labelled = `has(oldObject.metadata.labels) && ${cel(NODE_ROLES)}.exists(role, role in oldObject.metadata.labels)`;
  const named = unlabelledHosts(view).map((name) => `oldObject.metadata.name == ${cel(name)}`);
  const nodes: Match = {
    ...requests('control-plane-nodes', 'Node', ['UPDATE', 'DELETE']),
    conditions: [
      { name: 'removal', expression: `request.operation == "DELETE" || ${cordoned} || ${annotated}` },
      { name: 'control-plane', expression: [labelled, ...named].join(' || ') },
    ],
  };
  return [
    nodes,
    ...where(view, 'Machine', {
      ...requests('control-plane-machines', 'Machine', ['DELETE']),
      withLabel: CONTROL_PLANE_MACHINE,
      failClosed,
    }),
    ...MACHINE_APIS.flatMap(({ kind, roleLabel, roles, webhook }) =>
      where(view, kind, {
        ...requests(webhook, kind, ['DELETE']),
        withLabel: roleLabel,
        conditions: [
          { name: 'control-plane', expression: `oldObject.metadata.labels[${cel(roleLabel)}] in ${cel(roles)}` },
        ],
        failClosed,
      }),
    ),
  ];
}

/** Changes to a KubeadmControlPlane's spec. */
export function controlPlaneMatches(view: ClusterView): Match[] {
  return where(view, 'KubeadmControlPlane', {
    ...requests('control-planes', 'KubeadmControlPlane', ['UPDATE']),
    conditions: [{ name: 'spec-changed', expression: 'object.spec != oldObject.spec' }],
  });
}

/** The other ways to ask for a rollout: the `scale` subresource, and the topology of a Cluster that has a ClusterClass. */
export function rolloutMatches(view: ClusterView): Match[] {
  const hasTopology = (cluster: string): string => `has(${cluster}.spec) && has(${cluster}.spec.topology)`;
  const expression = `${hasTopology('object')} && ${hasTopology('oldObject')} && object.spec.topology != oldObject.spec.topology`;
  return [
    requests('control-plane-scale', 'KubeadmControlPlane', ['UPDATE'], 'scale'),
    {
      ...requests('cluster-topologies', 'Cluster', ['UPDATE']),
      conditions: [{ name: 'topology-changed', expression }],
    },
  ].flatMap((match) => where(view, 'KubeadmControlPlane', match));
}

function requests(name: string, kind: Kind, operations: Operations, subresource?: string): Match {
  return { name, phase: 'validate', rules: [requestsTo(resourceOf(kind), operations, subresource)] };
}

/** Only where the kind is installed, or may be. */
function where(view: ClusterView, kind: Kind, match: Match): Match[] {
  const absent = view.covers('CustomResourceDefinition') && !view.get('CustomResourceDefinition', '', resourceOf(kind));
  return absent ? [] : [match];
}
