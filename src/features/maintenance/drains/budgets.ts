// Why a disruption budget refuses an eviction, and whether waiting would help.
import { count, listOf, shellWord } from '../../../base/text.ts';
import type { Advice } from '../../../engine/rule.ts';
import { isReady, type Standing, standingOf } from '../../../kube/disruption.ts';
import { type DisruptionBudget, isFinished, type Pod } from '../../../kube/objects/workloads.ts';
import { stuckAs } from '../../../kube/pod-health.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { ownerOf } from './operators.ts';
import { budgetName, PODS_BY_BUDGET } from './pods.ts';

export function standingIn(view: ClusterView, budget: DisruptionBudget): Standing {
  return standingOf(budget, view.derive(PODS_BY_BUDGET).get(budget) ?? []);
}

/** Why it would allow nothing even with every pod healthy, if so. */
export function neverAllows(budget: DisruptionBudget, { allowed, expected, desired }: Standing): Advice | undefined {
  const { metadata, spec } = budget;
  // A status of zeros is also what a budget starts with.
  const isJudged = (budget.status.observedGeneration ?? Infinity) >= (metadata.generation ?? 0);
  if (allowed > 0 || desired < expected || !isJudged) return undefined;
  const subject = `PodDisruptionBudget ${budgetName(budget)}`;
  if (expected === 0) {
    return {
      message: `${subject} allows no eviction: its status does not say how many pods it should have.`,
      remedy: `Have it counted again, and read its events. Where pods have no owner that can be scaled, only minAvailable with a plain number works.\n${recount([budget])}\n${describe(budget)}`,
    };
  }
  const setting =
    spec.maxUnavailable === undefined ? `minAvailable: ${spec.minAvailable}` : `maxUnavailable: ${spec.maxUnavailable}`;
  const grows = typeof spec.minAvailable === 'number' ? 'Add a replica, or let' : 'Let';
  return {
    message: `${subject} can never allow an eviction: with ${setting} it needs ${count(desired, 'healthy pod')} of ${expected}.`,
    remedy: `${grows} the budget spare one pod${howToSet(budget, { minAvailable: null, maxUnavailable: 1 })}`,
  };
}

/** Why it refuses `refused` now, and whether that will pass. */
export function refusalBy(
  budget: DisruptionBudget,
  standing: Standing,
  refused: readonly Pod[],
  now: number,
): Advice & { verdict: 'wait' | 'deny' } {
  const { pods, expected, desired, healthy } = standing;
  const names = listOf(refused.map(({ metadata }) => metadata.name));
  const anyReady = refused.some(isReady);
  const never = anyReady ? neverAllows(budget, standing) : undefined;
  if (never) return { verdict: 'deny', ...never, message: `${names} cannot be evicted. ${never.message}` };

  const stuck = pods.flatMap((pod) => {
    const state = stuckAs(pod, now);
    return state ? `${pod.metadata.name} (${state})` : [];
  });
  // With a plain minAvailable, every pod that is selected counts as expected.
  const finished = typeof budget.spec.minAvailable === 'number' ? pods.filter(isFinished).length : 0;
  const needed = anyReady ? desired + 1 : Math.max(1, desired);
  const message = `${names} cannot be evicted: PodDisruptionBudget ${budgetName(budget)} needs ${count(desired, 'healthy pod')} and has ${healthy}.`;
  const ready = pods.filter(isReady).length;
  if (ready > healthy && ready >= needed) {
    return {
      verdict: 'wait',
      message: `${message} Its status lags behind its ${count(ready, 'ready pod')}.`,
      remedy: `If that lasts, have the budget counted again:\n${recount([budget])}`,
    };
  }
  if (expected - stuck.length - finished >= needed || (stuck.length === 0 && finished === 0 && expected === 0)) {
    return {
      verdict: 'wait',
      message,
      remedy: `Wait for its other pods to be ready. If they do not come:\n${describe(budget)}`,
    };
  }
  if (stuck.length === 0)
    return { verdict: 'deny', message, remedy: `Add a replica, or relax the budget:\n${describe(budget)}` };
  const unhealthyGo = refused.some((pod) => !isReady(pod));
  return {
    verdict: 'deny',
    message: `${message} It is used up by ${listOf(stuck)}.`,
    remedy: unhealthyGo
      ? `Repair those pods, or let the budget release a pod that is not ready${howToSet(budget, { unhealthyPodEvictionPolicy: 'AlwaysAllow' })}`
      : `Repair those pods, or add a replica:\n${describe(budget)}`,
  };
}

export function overlapOf(budgets: readonly DisruptionBudget[], pods: readonly Pod[]): Advice {
  return {
    message: `the PodDisruptionBudgets ${listOf(budgets.map(budgetName))} each select ${listOf(pods.map(({ metadata }) => metadata.name))}, and the API server evicts no pod that has more than one.`,
    remedy: `Bring their counts up to date, then keep one or narrow their selectors:\n${recount(budgets)}\n${kubectl('describe', budgets)}`,
  };
}

function kubectl(verb: string, budgets: readonly DisruptionBudget[]): string {
  const names = budgets.map(({ metadata }) => shellWord(metadata.name)).sort();
  return `kubectl -n ${shellWord(budgets[0]?.metadata.namespace ?? '')} ${verb} pdb ${names.join(' ')}`;
}

function describe(budget: DisruptionBudget): string {
  return kubectl('describe', [budget]);
}

/** Ends a sentence. An operator would undo a patch, and may keep the budget tight for the sake of its data. */
function howToSet(budget: DisruptionBudget, spec: object): string {
  const owner = ownerOf(budget);
  if (owner) return `. The budget belongs to ${owner}, so make the change there.`;
  return `:\n${kubectl('patch', [budget])} --type=merge -p '${JSON.stringify({ spec })}'`;
}

/**
 * When a pod changes, the disruption controller counts only one of its budgets again, so the others can stay wrong
 * even after the overlap is gone. Any change to a budget has it counted.
 */
function recount(budgets: readonly DisruptionBudget[]): string {
  return `${kubectl('annotate', budgets)} --overwrite recounted="$(date +%s)"`;
}
