import type { Rule } from '../../../engine/rule.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import { type ControlPlane, memberName } from '../../../topology/hosts.ts';
import type { Removal } from '../../../topology/removal.ts';
import { describeDivergence } from '../divergence.ts';
import { type Answer, gate, inspect, type Report } from '../gate.ts';
import { objectOfMember } from '../messages.ts';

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

export function judgeDivergence({ plane, host }: Removal): Answer | undefined {
  const { member } = host;
  const divergence = member && !member.learner ? divergenceOf(plane) : undefined;
  if (!member || !divergence) return undefined;
  const { odd } = divergence;
  const { message, remedy } = describeDivergence(plane, divergence);
  const evidence = { odd: odd.map((one) => memberName(plane, one)) };
  if (odd.includes(member)) return { verdict: 'allow', message: `${message} Replacing it is the repair.`, evidence };
  // With no majority, a member that is down may be the one that settles it.
  if (odd.length > 0 && member.down) return undefined;
  const held = odd.length > 0 ? `${host.name} holds a good copy, so it must stay.` : 'Every voter is held.';
  return { verdict: 'deny', message: `${message} ${held}`, remedy, evidence };
}

function reports(plane: ControlPlane): Report[] {
  const divergence = divergenceOf(plane);
  if (!divergence) return [];
  const severity = plane.external ? 'info' : 'error';
  if (divergence.odd.length === 0) return [{ severity, object: 'etcd', ...describeDivergence(plane, divergence) }];
  return divergence.odd.map((member) => ({
    severity,
    object: objectOfMember(plane, member),
    ...describeDivergence(plane, divergence, [member]),
  }));
}
