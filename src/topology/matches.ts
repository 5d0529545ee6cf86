import { CONTROL_PLANE_MACHINE, NODE_ROLES, OPENSHIFT_ROLE } from './roles.ts';
import { type Kind, resourceOf } from '../kube/kinds.ts';
import { cel, type Match, type Operations, requestsTo } from '../kube/match.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Settings } from '../config/config.ts';

/** Deleting a control-plane Machine or Node, and cordoning such a Node. Heartbeats go to `nodes/status`. */
export function hostRemovalMatches(view: ClusterView, { controlPlane: { failClosed } }: Settings): Match[] {
  const cordoned = (node: string): string =>
    `(has(${node}.spec) && has(${node}.spec.unschedulable) && ${node}.spec.unschedulable)`;
  const nodes: Match = {
    ...requests('control-plane-nodes', 'Node', ['UPDATE', 'DELETE']),
    conditions: [
      {
        name: 'cordon-or-delete',
        expression: `request.operation == "DELETE" || (${cordoned('object')} && !${cordoned('oldObject')})`,
      },
      {
        name: 'control-plane',
        expression: `has(oldObject.metadata.labels) && ${cel(NODE_ROLES)}.exists(role, role in oldObject.metadata.labels)`,
      },
    ],
  };
  const machines: Match = {
    ...requests('control-plane-machines', 'Machine', ['DELETE']),
    withLabel: CONTROL_PLANE_MACHINE,
    failClosed,
  };
  const openShiftMachines: Match = {
    ...requests('openshift-machines', 'OpenShiftMachine', ['DELETE']),
    withLabel: OPENSHIFT_ROLE,
    conditions: [
      { name: 'control-plane', expression: `oldObject.metadata.labels[${cel(OPENSHIFT_ROLE)}] == "master"` },
    ],
    failClosed,
  };
  return [nodes, ...where(view, 'Machine', machines), ...where(view, 'OpenShiftMachine', openShiftMachines)];
}

/** Changes to a KubeadmControlPlane's spec. */
export function controlPlaneMatches(view: ClusterView): Match[] {
  return where(view, 'KubeadmControlPlane', {
    ...requests('control-planes', 'KubeadmControlPlane', ['UPDATE']),
    conditions: [{ name: 'spec-changed', expression: 'object.spec != oldObject.spec' }],
  });
}

export function scaleMatches(view: ClusterView): Match[] {
  return where(
    view,
    'KubeadmControlPlane',
    requests('control-plane-scale', 'KubeadmControlPlane', ['UPDATE'], 'scale'),
  );
}

function requests(name: string, kind: Kind, operations: Operations, subresource?: string): Match {
  return { name, phase: 'validate', rules: [requestsTo(resourceOf(kind), operations, subresource)] };
}

/** Only where the kind is installed, or may be. */
function where(view: ClusterView, kind: Kind, match: Match): Match[] {
  const absent = view.covers('CustomResourceDefinition') && !view.get('CustomResourceDefinition', '', resourceOf(kind));
  return absent ? [] : [match];
}
