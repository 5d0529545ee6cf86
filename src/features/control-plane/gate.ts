import { formatDuration } from '../../base/duration.ts';
import { listOf } from '../../base/text.ts';
import type { RuleId } from '../../config/config.ts';
import type { CheckContext, Context, DiagnosisBody, FindingBody, Rule } from '../../engine/rule.ts';
import type { ControlPlane } from '../../topology/host.ts';
import { controlPlaneIn } from '../../topology/locate.ts';
import { costsNothing, type Removal, removalOf } from '../../topology/removal.ts';
import { GRANT_SECRETS } from '../../topology/secret-access.ts';
import { describeOtherClusters } from './divergence.ts';
import { hostRemovalMatches } from './matches.ts';
import { accessRemedy, inference, isRetired, retiredNote } from './messages.ts';

const HEALTH_LASTS_MS = 2000;

/** The part of a rule that gates the removal of control-plane hosts. */
export function gate(
  rule: RuleId,
  answer: (removal: Removal, context: Context) => FindingBody | undefined,
): Pick<Rule, 'matches' | 'judge'> {
  return {
    matches: hostRemovalMatches,
    judge(view, change, context) {
      const removal = removalOf(view, change);
      if (!removal) return [];
      const isFree = costsNothing(removal) && !healthInDoubt(removal.plane, context.now);
      const found = isFree ? ofDeadHost(rule, removal) : answer(removal, context);
      if (!found) return [];
      const softened = removal.onlyWarn && found.verdict !== 'allow';
      return [softened ? { rule, ...found, verdict: 'allow', warning: true } : { rule, ...found }];
    },
  };
}

/** Said once, although it holds for every rule. */
function ofDeadHost(rule: RuleId, { plane, host }: Removal): FindingBody | undefined {
  if (rule !== 'etcd-quorum') return undefined;
  const fault = `${host.name} ${host.member?.down}, and its Node is not Ready.`;
  const retired = isRetired(host) ? ` ${retiredNote(host)}` : '';
  return { verdict: 'allow', message: `${fault} Taking it down costs nothing.${inference(plane)}${retired}` };
}

/** The part of a rule that reports on a control plane. A managed one has nothing to report on. */
export function inspect(
  rule: RuleId,
  reports: (plane: ControlPlane, context: CheckContext) => DiagnosisBody[],
): Pick<Rule, 'check'> {
  return {
    check(view, context) {
      const plane = controlPlaneIn(view, context.workload);
      if (plane.hosts.length === 0 && plane.members.length === 0) return [];
      // Every Machine of a cluster that could not be read would seem to lack its Node.
      if (plane.view.evidence.controlPlane?.readFailure) return [];
      return reports(plane, context).map((report) => ({ rule, ...report }));
    },
  };
}

/** `unknown`, if the cluster's objects could not be read. */
export function unread({ view, hosts }: ControlPlane): FindingBody | undefined {
  const failure = view.evidence.controlPlane?.readFailure;
  if (failure === undefined) return undefined;
  const message = `the cluster could not be read: ${failure}.`;
  const silent = listOf(hosts.filter(({ apiServer }) => apiServer?.probe?.silent).map(({ name }) => name));
  if (!silent) return { verdict: 'unknown', message, remedy: readRemedy(view, failure) };
  return {
    verdict: 'unknown',
    message: `${message} The API server on ${silent} serves no reads.`,
    remedy: `Look at etcd and the API server on ${silent}, and try again.`,
  };
}

function readRemedy(view: ControlPlane['view'], failure: string): string {
  if (view.evidence.controlPlane?.secretWithheld) return GRANT_SECRETS;
  if (/forbidden|unauthorized/i.test(failure)) {
    return "Check the guard's access to it: `kubectl interlock check` names what is missing.";
  }
  return "Try again: an API server may be stopping. If it lasts, check the way to the cluster's address.";
}

/** `unknown`, unless the members' health is known and recent. */
export function healthInDoubt(plane: ControlPlane, now: number): FindingBody | undefined {
  const { saved, evidence } = plane.view;
  const { etcd, etcdFailure } = evidence.controlPlane ?? {};
  const doubt = (message: string, remedy: string): FindingBody => ({ verdict: 'unknown', message, remedy });
  if (unread(plane)) return unread(plane);
  if (etcdFailure !== undefined) {
    return doubt(`${etcdFailure}.`, 'Check etcd, and the way to it from the guard.');
  }
  if (plane.contested) return { verdict: 'unknown', ...describeOtherClusters(plane) };
  if (plane.source === 'none') {
    return doubt(
      `nothing shows the etcd members' health: there is no ${etcd?.statuses ? 'member list' : 'answer from etcd'}, and no etcd pod.`,
      accessRemedy(plane),
    );
  }
  const age = saved || etcd?.at === undefined ? 0 : now - etcd.at;
  if (age <= HEALTH_LASTS_MS) return undefined;
  return doubt(`the etcd members' health was read ${formatDuration(age)} ago, which is too long.`, 'Try again.');
}
