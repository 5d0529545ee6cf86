// What goes into the record of the guard's own etcd. topology/member-record.ts has its format.
import type { Runtime } from '../../../engine/feature.ts';
import { quorumOf } from '../../../etcd/quorum.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { OWN_LABELS } from '../../../kube/marks.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import {
  encodeMemberRecord,
  MEMBER_RECORD,
  type MemberRecord,
  type SeenVoter,
} from '../../../topology/member-record.ts';
import { effectOf } from '../../../topology/removal.ts';
import { etcdFlag } from '../../../topology/static-pods.ts';

/** Cluster API marks each Node that has a Machine. */
const MACHINE_ANNOTATION = 'cluster.x-k8s.io/machine';

/** Undefined if etcd did not answer. `before` is the control plane as it was seen before etcd was asked. */
export function recordOfAnswers(plane: ControlPlane, before: ControlPlane): MemberRecord | undefined {
  const { members } = plane.view.evidence.controlPlane?.etcd ?? {};
  if (!members || plane.external) return undefined;
  const showedPod = ({ name }: Host): boolean => before.hosts.some((host) => host.name === name && host.etcdPod);
  const conflicts = divergenceOf(plane)?.conflicts ?? [];
  return {
    version: 1,
    source: 'etcd',
    members,
    unlisted: plane.hosts.filter((host) => !host.member && showedPod(host)).map(({ name }) => name),
    alarms: plane.alarms,
    conflicts: conflicts.map(({ between: [a, b], proof }) => ({ between: [a.id ?? 0n, b.id ?? 0n], proof })),
  };
}

/** Undefined where the hosts do not show the members. */
export function recordOfVotersSeen(plane: ControlPlane): MemberRecord | undefined {
  if (plane.external || plane.source === 'none' || plane.distribution.membersElsewhere) return undefined;
  const voters: SeenVoter[] = [];
  for (const host of plane.hosts) {
    const { member } = host;
    if (!member?.name || member.learner) continue;
    if (member.remembered && hasGone(plane, host)) continue;
    voters.push({
      name: host.name,
      clientUrls: member.clientUrls,
      goesWithHost: goesWithHost(plane, host) || undefined,
    });
  }
  return { version: 1, source: 'seen', voters };
}

/** Whether something shows that etcd has removed a voter that is only remembered. */
function hasGone({ hosts, voters, record }: ControlPlane, { name }: Host): boolean {
  // The API answers, so there is a quorum without it, as after a restore.
  const shown = voters.filter(({ remembered }) => !remembered);
  if (shown.length < quorumOf(voters.length)) return true;

  // kubeadm starts a host that joins with the names of all the members. An upgrade later leaves only its own there.
  const known = record?.source === 'seen' ? record.voters.map((voter) => voter.name) : [];
  const joined = hosts.filter((host) => host.etcdPod && !known.includes(host.name));
  return joined.some(({ etcdPod }) => {
    const peers = etcdFlag(etcdPod, 'initial-cluster')?.split(',') ?? [];
    return peers.length > 1 && !peers.some((peer) => peer.startsWith(`${name}=`));
  });
}

function goesWithHost({ distribution }: ControlPlane, { machine, node }: Host): boolean {
  if (distribution.removalAnnotation) return true;
  if (machine) return machine.metadata.deletionTimestamp !== undefined && effectOf(machine) === 'removed';
  // A workload cluster sees no Machine. Cluster API cordons the Node first, and deletes it after the member.
  return node?.spec.unschedulable === true && MACHINE_ANNOTATION in node.metadata.annotations;
}

/** Writes only what has changed. */
export async function writeMemberRecord(
  { client, cluster, namespace }: Runtime,
  record: MemberRecord | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { name, key } = MEMBER_RECORD;
  if (!record || !cluster.view.covers('ConfigMap', namespace, name)) return;
  const stored = cluster.view.get('ConfigMap', namespace, name);
  const data = { [key]: encodeMemberRecord(record) };
  if (stored?.data[key] === data[key]) return;
  const metadata = { name, labels: OWN_LABELS, resourceVersion: stored?.metadata.resourceVersion };
  if (stored) await client.replace(pathTo('ConfigMap', namespace, name), { metadata, data }, { signal });
  else await client.create(pathTo('ConfigMap', namespace), { metadata, data }, { signal });
}
