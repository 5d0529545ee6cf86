import { listOf } from '../../../base/text.ts';
import { versionOf } from '../../../base/versions.ts';
import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { conditionOf } from '../../../kube/objects/fields.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { memberName } from '../../../topology/hosts.ts';
import type { Member } from '../../../topology/member.ts';
import { isDeleting } from '../../../topology/removal.ts';
import { inspect } from '../gate.ts';
import { apiServerVersions, LOSES_WRITES, losesWrites } from '../releases.ts';

/** An upgrade that has touched no host for this long is over. */
const SETTLED_MS = 3_600_000;

export const etcdVersion: Rule = {
  id: 'etcd-version',
  about: {
    summary: "etcd's members run one release, and not one that is known to lose data.",
    why: 'Maintenance stops members, which is when an unsafe release loses writes. A member that an upgrade missed holds the whole cluster at its old version, and makes the next upgrade skip a release.',
    reports:
      'A member on 3.5.0 to 3.5.2. A member on an older minor release than another, an hour after the last host was upgraded.',
    remedy: 'Upgrade those members, one at a time.',
  },
  ...inspect('etcd-version', (plane, { now }) => [...unsafeMembers(plane), ...leftBehind(plane, now)]),
};

function unsafeMembers(plane: ControlPlane): DiagnosisBody[] {
  const unsafe = plane.members.filter(({ version }) => losesWrites(version));
  if (unsafe.length === 0) return [];
  const message = `etcd on ${describe(plane, unsafe)} ${LOSES_WRITES}.`;
  const remedy = `Upgrade to the latest 3.5 release, one member at a time, and power no host off uncleanly until then. ${howToUpgrade(plane)}`;
  return [{ severity: 'warning', object: 'etcd', message, remedy: remedy.trim() }];
}

function leftBehind(plane: ControlPlane, now: number): DiagnosisBody[] {
  const minorOf = ({ version }: Member): number | undefined => versionOf(version)?.minor;
  const newest = Math.max(...plane.members.flatMap((member) => minorOf(member) ?? []));
  const behind = plane.members.filter((member) => (minorOf(member) ?? newest) < newest);
  if (behind.length === 0 || plane.external || isUpgrading(plane, now)) return [];
  const ahead = plane.members.filter((member) => minorOf(member) === newest);
  const message = `an upgrade has left etcd behind on ${describe(plane, behind)}, beside ${describe(plane, ahead)}.`;
  const remedy = `Upgrade those members, one at a time. ${howToUpgrade(plane)}`;
  return [{ severity: 'warning', object: 'etcd', message, remedy: remedy.trim() }];
}

/** kubeadm upgrades a host's member before its API server, so equal API servers alone do not show that it is over. */
function isUpgrading(plane: ControlPlane, now: number): boolean {
  const versions = new Set(apiServerVersions(plane).flatMap((version) => version?.version ?? []));
  return versions.size > 1 || plane.hosts.some((host) => isDeleting(host) || hasJustChanged(host, now));
}

function hasJustChanged({ node, etcdPod, apiServer }: Host, now: number): boolean {
  const times = [
    etcdPod?.metadata.creationTimestamp,
    apiServer?.pod?.metadata.creationTimestamp,
    conditionOf(node?.status.conditions ?? [], 'Ready')?.lastTransitionTime,
  ];
  return times.some((time) => now - Date.parse(time ?? '') < SETTLED_MS);
}

function howToUpgrade({ kcp, distribution }: ControlPlane): string {
  if (kcp)
    return "Set, or remove, clusterConfiguration.etcd.local.imageTag in the KubeadmControlPlane's kubeadmConfigSpec.";
  if (distribution.name !== 'kubeadm') return '';
  return 'Under kubeadm, correct any etcd.local.imageTag in kubeadm-config, and then on each of those hosts:\nkubeadm upgrade node --etcd-upgrade=true';
}

function describe(plane: ControlPlane, members: readonly Member[]): string {
  return listOf(
    members.map((member) => `${memberName(plane, member)} (${member.version})`),
    7,
  );
}
