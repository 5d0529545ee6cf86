import { listOf } from '../../../base/text.ts';
import type { DiagnosisBody, FindingBody, Rule } from '../../../engine/rule.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { memberName } from '../../../topology/hosts.ts';
import type { Removal } from '../../../topology/removal.ts';
import { describeDivergence } from '../divergence.ts';
import { gate, inspect } from '../gate.ts';
import { HASH_ALL, objectOfMember } from '../messages.ts';

export const etcdDivergence: Rule = {
  id: 'etcd-divergence',
  about: {
    summary: 'While etcd members hold different data, only the odd one may be replaced.',
    why: 'A diverged member passes every health check while its API server returns old data. A new member copies the leader, so replacing a good member can make the bad data the majority.',
    gates: 'Removing a member that agrees with the majority; with no majority, removing any voter.',
    reports: 'Members whose hashes, revisions or cluster ids disagree, and API servers that answer differently.',
    remedy: 'Move leadership off the odd member and replace it. With no majority, restore from a snapshot.',
  },
  ...gate('etcd-divergence', judgeDivergence),
  ...inspect('etcd-divergence', reports),
};

export function judgeDivergence({ plane, host }: Removal): FindingBody | undefined {
  const { member } = host;
  if (!member || member.learner) return undefined;
  const divergence = divergenceOf(plane);
  if (!divergence) {
    const suspicion = member.down ? undefined : suspicionOf(plane);
    return suspicion?.severity === 'warning'
      ? { verdict: 'unknown', message: suspicion.message, remedy: suspicion.remedy }
      : undefined;
  }
  const { odd } = divergence;
  const { message, remedy } = describeDivergence(plane, divergence);
  const evidence = { odd: odd.map((one) => memberName(plane, one)) };
  if (odd.includes(member)) return { verdict: 'allow', message: `${message} Replacing it is the repair.`, evidence };
  // With no majority, a member that is down may be the one that settles it.
  if (odd.length > 0 && member.down) return undefined;
  const held = odd.length > 0 ? `${host.name} holds a good copy, so it must stay.` : 'Every voter is held.';
  return { verdict: 'deny', message: `${message} ${held}`, remedy, evidence };
}

function reports(plane: ControlPlane): DiagnosisBody[] {
  const divergence = divergenceOf(plane);
  if (!divergence) return [suspicionOf(plane) ?? []].flat();
  const severity = plane.external ? 'info' : 'error';
  if (divergence.odd.length === 0) return [{ severity, object: 'etcd', ...describeDivergence(plane, divergence) }];
  return divergence.odd.map((member) => ({
    severity,
    object: objectOfMember(plane, member),
    ...describeDivergence(plane, divergence, [member]),
  }));
}

/** Hashes in etcdctl's text differ after any write or compaction between two answers, so they prove nothing. */
function suspicionOf({ view, members }: ControlPlane): DiagnosisBody | undefined {
  const { bareHashes = [], hashes = [] } = view.evidence.controlPlane?.etcd ?? {};
  const isUniform = (values: unknown[]): boolean => new Set(values).size === 1;
  if (hashes.length > 1 || new Set(bareHashes.map(({ hash }) => hash)).size < 2) return undefined;
  const moments = bareHashes[0]?.revision
    ? bareHashes.map(({ revision }) => revision)
    : members.flatMap(({ status }) => (status ? [status.appliedIndex] : []));
  const comparable = moments.length > 1 && moments[0] !== undefined && isUniform(moments);
  return {
    severity: comparable ? 'warning' : 'info',
    object: 'etcd',
    message: `the members' hashes differ${comparable ? ' at the same point in the log' : ''}: ${listOf(bareHashes.map(({ endpoint, hash }) => `${endpoint} has ${hash}`))}. They may hold different data, but etcdctl's text leaves out what would prove it.`,
    remedy: `Remove nothing yet, and save the hashes as JSON:\n${HASH_ALL}`,
  };
}
