import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { flagOf } from '../../../kube/objects/containers.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import type { Member } from '../../../topology/member.ts';
import { mainContainer } from '../../../topology/static-pods.ts';
import { inspect } from '../gate.ts';
import { defragCommand, namesOf } from '../messages.ts';

const DEFAULT_QUOTA = 2 * 2 ** 30;
const WARNING_SHARE = 0.8;
const ERROR_SHARE = 0.95;

interface Usage {
  member: Member;
  size: number;
  quota: number;
  /** Nothing shows the member's settings. */
  assumed: boolean;
}

export const etcdCapacity: Rule = {
  id: 'etcd-capacity',
  about: {
    summary: "etcd's database stays well below its quota.",
    why: 'At the quota etcd raises NOSPACE and refuses every write, so no pod can be evicted or started. Maintenance writes more than usual.',
    reports: 'A database at 80% of its quota, as a warning, and at 95%, as an error.',
    remedy: 'Defragment the members one at a time, delete what fills the database, or raise --quota-backend-bytes.',
  },
  ...inspect('etcd-capacity', reports),
};

function reports(plane: ControlPlane): DiagnosisBody[] {
  // The alarm is reported instead.
  if (plane.alarms.some(({ alarm }) => alarm === 'NOSPACE')) return [];
  const full = plane.members
    .flatMap((member) => usageOf(plane, member) ?? [])
    .filter(({ size, quota }) => size >= WARNING_SHARE * quota)
    .sort((a, b) => b.size / b.quota - a.size / a.quota);
  if (!full[0]) return [];
  const { member, size, quota, assumed } = full[0];
  const members = full.map((one) => one.member);
  const free = size - (member.status?.dbSizeInUse || size);
  const whose = assumed ? 'the default quota, unless that was raised' : 'its quota';
  const grow = 'delete what fills it, such as Events or finished Jobs, or raise --quota-backend-bytes on every member';
  return [
    {
      severity: size >= ERROR_SHARE * quota && !assumed ? 'error' : 'warning',
      object: 'etcd',
      message: `the database of ${namesOf(plane, members)} takes ${full.length > 1 ? 'up to ' : ''}${gibibytes(size)}, which is ${Math.floor((100 * size) / quota)}% of ${whose} (${gibibytes(quota)}). At the quota etcd refuses writes.`,
      remedy: [
        size - free < WARNING_SHARE * quota
          ? `Defragmenting frees ${gibibytes(free)}. A member serves nothing meanwhile, so take one at a time:`
          : `First ${grow}. Then defragment, one member at a time:`,
        ...members.map(defragCommand),
      ].join('\n'),
    },
  ];
}

function usageOf({ hosts }: ControlPlane, member: Member): Usage | undefined {
  const container = mainContainer(hosts.find((host) => host.member === member)?.etcdPod, 'etcd');
  const variable = container?.env.find(({ name }) => name === 'ETCD_QUOTA_BACKEND_BYTES')?.value;
  const set = member.status?.dbSizeQuota || Number((container && flagOf(container, 'quota-backend-bytes')) ?? variable);
  const [size = 0, quota] = [member.status?.dbSize, set || DEFAULT_QUOTA];
  // A negative quota turns it off, and a database past the default that has raised no alarm has a higher one.
  if (quota < 0 || (!set && size > quota)) return undefined;
  return { member, size, quota, assumed: !set && !(container && flagOf(container, 'name')) };
}

function gibibytes(bytes: number): string {
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}
