// A step, in words.
import { formatDuration } from '../../../base/duration.ts';
import { count } from '../../../base/text.ts';
import type { Context, Finding, FindingBody } from '../../../engine/rule.ts';
import type { Change } from '../../../kube/change.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isEviction, type Removal } from '../callers.ts';
import { serviceName } from '../protection.ts';
import { podSettingsIn } from '../settings.ts';
import { type EvictionStep, nextStep } from './step.ts';

/** Working endpoint controllers drop a pod well within this. */
const ROUTINE_MS = 10_000;

export function ruleFor(step: EvictionStep): string {
  switch (step.type) {
    case 'replace':
    case 'surge':
    case 'irreplaceable':
      return 'last-backend';
    case 'overdue':
      return step.hold?.withdrawnBy ? 'endpoint-withdrawal' : 'last-backend';
    default:
      return 'endpoint-withdrawal';
  }
}

/** Both pod rules take the same step, and each speaks for its own part of it. */
export function judgeEviction(rule: string, view: ClusterView, change: Change, context: Context): Finding[] {
  if (change.type !== 'remove-pod' || !isEviction(change)) return [];
  return findingsFor(nextStep(view, change, context), change, context).filter((finding) => finding.rule === rule);
}

export function findingsFor(step: EvictionStep, eviction: Removal, context: Context): Finding[] {
  const body = describe(step, eviction, context);
  if (!body) return [];
  const service: Finding['evidence'] = 'via' in step ? { service: serviceName(step.via) } : {};
  return [{ rule: ruleFor(step), ...body, evidence: { ...service, step: step.type, ...body.evidence } }];
}

function wait(message: string, remedy: string): FindingBody {
  return { verdict: 'wait', message, remedy };
}

function warn(message: string, remedy?: string): FindingBody {
  return { verdict: 'allow', warning: true, message, remedy };
}

function describe(step: EvictionStep, { name, by }: Removal, { now, settings }: Context): FindingBody | undefined {
  const service = 'via' in step ? `Service ${serviceName(step.via)}` : '';
  const reason = 'via' in step ? step.via.reason : '';
  const last = `${name} is the last ready backend of ${service} (${reason})`;
  const maxWait = `maxWait (${formatDuration(podSettingsIn(settings).maxWait)})`;
  const since = 'since' in step ? step.since : now;
  const deadline = `It may go anyway in ${formatDuration(since + podSettingsIn(settings).maxWait - now)}.`;
  switch (step.type) {
    case 'free':
    case 'settled':
      return undefined;
    case 'unknown': {
      const message = `cannot tell whether ${name} still takes traffic: there is no current list of ${step.missing}.`;
      return { verdict: 'unknown', message, remedy: 'Run `kubectl interlock check` to see what cannot be read.' };
    }
    case 'blocked':
      return wait(`${name} cannot go yet: ${step.why}.`, 'Try again in a moment.');
    case 'unguarded':
      return {
        ...warn(
          `${name} goes unguarded, because the guard could not act: ${step.why}.`,
          "Check the guard's permissions and its connection to the API server.",
        ),
        evidence: { internalError: true },
      };
    case 'refused':
      return warn(`${name} is not withdrawn, because a dry run of its eviction was refused: ${step.why}.`);
    case 'withdraw': {
      if (by === 'question') {
        const message = `${name} is an endpoint of ${service} (${reason}), so it is taken out of rotation before it stops.`;
        return { verdict: 'allow', message };
      }
      const otherBackends = step.others.slice(0, 10).map(({ metadata }) => metadata.name);
      const evidence = { by: 'label', otherBackends, reason };
      return { ...wait(`${name} must leave ${service} first.`, 'Try again in a moment.'), evidence };
    }
    case 'unrouting': {
      if (now - since < ROUTINE_MS) return wait(`${name} is leaving ${service}.`, 'Try again in a moment.');
      const message = `${name} is withdrawn, but the endpoints of ${service} still list it.`;
      return wait(message, `Try again; if this lasts, check kube-controller-manager. ${deadline}`);
    }
    case 'settling': {
      const message = `${name} has left ${service}, and its clients are moving.`;
      return wait(message, `Try again in ${formatDuration(step.leftMs)}.`);
    }
    case 'budget': {
      const { metadata, status } = step.budget;
      const message = `PodDisruptionBudget ${metadata.name} needs ${count(status.desiredHealthy ?? 0, 'healthy pod')} and cannot spare ${name}, so it stays in rotation.`;
      const remedy = 'Wait for the other pods, add a replica, or relax the budget.';
      return { ...wait(message, remedy), evidence: { budget: metadata.name } };
    }
    case 'surge': {
      const message = `PodDisruptionBudget ${step.budget.metadata.name} needs every replica, so ${name} waits for one more to start.`;
      return wait(message, 'Try again once that pod is ready. If it stays Pending, make room for it.');
    }
    case 'replace': {
      const message = `${last}, so it waits for a replacement.`;
      if (by === 'question' && !step.hold) {
        return wait(message, 'Add a replica; or drain with the guard enforcing, which waits for a replacement.');
      }
      return wait(message, `Try again once another pod is ready.${step.bounded ? ` ${deadline}` : ''}`);
    }
    case 'irreplaceable': {
      const message = `${last}, and no replacement can start first: ${step.why}.`;
      return step.refuse
        ? { verdict: 'deny', message, remedy: 'Add a replica first: lastBackend is set to refuse.' }
        : warn(`${message} Requests fail until another pod is ready.`, 'Run two replicas.');
    }
    case 'unwithdrawable':
      return warn(
        `${name} stops while ${service} routes to it, so requests may fail: it has no sleep, and ${step.why}.`,
        'Run `kubectl interlock status` to see why it has none.',
      );
    case 'sleeps':
      return { verdict: 'allow', message: `${name} serves through its preStop sleep while it leaves ${service}.` };
    case 'overdue':
      return step.hold?.withdrawnBy
        ? warn(
            `${name} has not settled out of ${service} within ${maxWait}, and goes anyway. Requests may fail.`,
            'Check the endpoint controllers in kube-controller-manager.',
          )
        : warn(
            `${last}, and no replacement was ready within ${maxWait}. Requests fail until another pod is ready.`,
            'Run two replicas.',
          );
  }
}
