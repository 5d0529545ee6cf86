// How the deletion of a Machine differs from a drain and a reboot.
import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { listOf } from '../../../base/text.ts';
import type { FindingBody } from '../../../engine/rule.ts';
import { isKind } from '../../../kube/kinds.ts';
import type { AnyMachine, Node } from '../../../kube/objects/hosts.ts';
import { claimsOf, type PersistentVolume } from '../../../kube/objects/workloads.ts';
import { claimOf, volumesOf } from '../../../kube/placement.ts';
import { selectsNode } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { podNames, podsOn } from '../../../topology/drained-pods.ts';
import { clusterRefOf, viewOfCluster } from '../../../topology/locate.ts';

/** The cluster that its Node is in, if that was read. */
export function homeOf(management: ClusterView, machine: AnyMachine): ClusterView | undefined {
  const cluster = isKind(machine, 'Machine') ? clusterRefOf(management, machine) : undefined;
  const known = cluster && viewOfCluster(management, cluster);
  if (known) return known;
  // With a managed control plane, only the workers have Machines that show a cluster to be its own manager.
  const node = management.get('Node', '', machine.status.nodeRef?.name ?? '');
  return !cluster || (node && node.spec.providerID === machine.spec.providerID) ? management : undefined;
}

/** With a timeout the deletion ends whatever blocks the drain, so a blocker is only a warning. */
export function despiteTimeout(machine: AnyMachine, blocker: FindingBody): FindingBody {
  const timeoutMs = drainTimeoutOf(machine);
  if (!timeoutMs || blocker.verdict === 'allow') return blocker;
  const message = `${blocker.message} After ${formatDuration(timeoutMs)}, Cluster API stops draining and deletes the host with those pods on it.`;
  return { ...blocker, verdict: 'allow', warning: true, message };
}

function drainTimeoutOf(machine: AnyMachine): number | undefined {
  if (!isKind(machine, 'Machine')) return undefined;
  const { deletion, nodeDrainTimeout = '' } = machine.spec;
  return deletion?.nodeDrainTimeoutSeconds ? deletion.nodeDrainTimeoutSeconds * 1000 : parseDuration(nodeDrainTimeout);
}

/** A warning of the claimed volumes whose data is on the host's own disks. */
export function lostVolumes(view: ClusterView, node: Node): FindingBody | undefined {
  const claiming = podsOn(view, node).filter((pod) => claimsOf(pod).length > 0);
  if (!view.covers('PersistentVolume')) {
    if (view.saved && claiming.length === 0) return undefined;
    return {
      verdict: 'allow',
      warning: true,
      message: `the PersistentVolumes ${view.saved ? 'were not saved' : 'could not be read'}, so one on the disks of ${node.metadata.name} would not show.`,
      remedy: view.saved
        ? 'Save them into the folder:\nkubectl get persistentvolumes -o yaml > persistentvolumes.yaml'
        : 'Grant "list" on persistentvolumes.',
    };
  }
  const mounted = new Set(claiming.flatMap((pod) => volumesOf(view, pod)));
  const lost = view.list('PersistentVolume').filter((one) => one.spec.claimRef && isOn(node, one, mounted.has(one)));
  if (lost.length === 0) return undefined;
  const users = claiming.filter((pod) => volumesOf(view, pod).some((volume) => lost.includes(volume)));
  const volumes = lost.map((volume) => `${volume.metadata.name} (claim ${claimOf(volume)})`);
  const stranded = users.length > 0 ? ` No other Node has the data of ${podNames(users)}.` : '';
  return {
    verdict: 'allow',
    warning: true,
    message: `these local volumes go with ${node.metadata.name}: ${listOf(volumes, 20)}.${stranded}`,
    remedy: 'Copy their data first, unless the application keeps another copy.',
  };
}

/** A zone's disk has a node affinity too, and outlives the host. A driver for local disks names the host itself. */
function isOn(node: Node, { spec }: PersistentVolume, isMounted: boolean): boolean {
  const required = spec.nodeAffinity?.required;
  if (!required) return isMounted && spec.hostPath !== undefined;
  if (!selectsNode(required, node)) return false;
  const names = [node.metadata.name, node.metadata.labels['kubernetes.io/hostname']];
  const namesHost = required.nodeSelectorTerms.every(({ matchExpressions, matchFields }) =>
    [...matchExpressions, ...matchFields].some(
      ({ operator, values }) => operator === 'In' && values.every((value) => names.includes(value)),
    ),
  );
  return namesHost || (isMounted && (spec.local ?? spec.hostPath) !== undefined);
}
