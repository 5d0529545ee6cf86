import { groupBy } from '../../../base/collections.ts';
import { compare, listOf } from '../../../base/text.ts';
import type { Advice, CheckContext, Diagnosis, FindingBody, Rule } from '../../../engine/rule.ts';
import type { Drain } from '../../../kube/change.ts';
import type { Standing } from '../../../kube/disruption.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { DisruptionBudget, Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { evictedBy, isEvicted } from '../../../topology/drained-pods.ts';
import { isEvictionAssisted } from '../../pods/index.ts';
import { blockersOf } from '../drains/blockers.ts';
import { neverAllows, overlapOf, standingIn } from '../drains/budgets.ts';
import { GRANT, DRAINS } from '../drains/evidence.ts';
import { despiteTimeout, lostVolumes } from '../drains/machines.ts';
import { operatorOf } from '../drains/operators.ts';
import { budgetName, BUDGETS, meetsBudgets, PODS_BY_BUDGET } from '../drains/pods.ts';

const rule = 'drain-blocker';
const SAVE = 'Save them all:\nkubectl get pods,pdb -A -o yaml > pods-pdb.yaml';

export const drainBlocker: Rule = {
  id: rule,
  about: {
    summary: 'A Node may go only if its drain would finish.',
    why: 'A drain that cannot finish retries for ever or fails halfway, and leaves the Node cordoned with some of its pods gone.',
    gates:
      'Nothing at admission. `can-remove` refuses a Node or Machine for a budget that allows no eviction, or that waits for a replacement which no Node can take, two budgets on one pod, a pod with no controller, a pod long past its grace period, and pods whose kubelet is silent. A budget that the guard will satisfy with a replacement is no blocker, nor is one that Longhorn or CloudNativePG will release. For a Machine, it names the local volumes that are lost.',
    reports: 'A budget that can never allow an eviction, and two budgets on one pod.',
    remedy: 'Add a replica, relax the budget, or repair the pods that use it up. Each finding has the command.',
  },
  judge(view, change, context) {
    if (change.type !== 'drain-node') return [];
    const { node, machine } = change;
    const blockers = blockersOf(view, change, context);
    const answers = machine
      ? [...blockers.map((one) => despiteTimeout(machine, one)), lostVolumes(view, node)]
      : blockers;
    return [...answers, ...unseen(view, change)].flatMap((answer) => (answer ? { rule, ...answer } : []));
  },
  check: (view, context) =>
    [...deadlocks(view, context), ...overlaps(view)].sort((a, b) => compare(a.object, b.object)),
};

/** A cluster may have no budgets and a Node no pods, so a save that lacks them is only remarked on. */
function unseen(view: ClusterView, drain: Drain): FindingBody[] {
  const drains = DRAINS.in(view);
  if (drains?.failure) {
    const message = `the pods and budgets that a drain would meet could not be read: ${drains.failure}.`;
    return [{ verdict: 'unknown', message, remedy: GRANT }];
  }
  if (drains) return [];
  if (!view.derive(ANY_SAVED).pods) {
    return [
      {
        verdict: 'allow',
        warning: true,
        message: 'no pods were saved, so one that blocks the drain would not show.',
        remedy: SAVE,
      },
    ];
  }
  if (view.derive(ANY_SAVED).budgets || evictedBy(view, drain).length === 0) return [];
  return [
    {
      verdict: 'allow',
      message: 'no PodDisruptionBudget was saved, so one that blocks the drain would not show.',
      remedy: SAVE,
    },
  ];
}

const ANY_SAVED: Derivation<{ pods: boolean; budgets: boolean }> = {
  kinds: ['Pod', 'PodDisruptionBudget'],
  compute: (view) => ({ pods: view.list('Pod').length > 0, budgets: view.list('PodDisruptionBudget').length > 0 }),
};

function deadlocks(view: ClusterView, context: CheckContext): Diagnosis[] {
  return view.list('PodDisruptionBudget').flatMap((budget): Diagnosis[] => {
    const standing = standingIn(view, budget);
    const words = deadlockOf(view, budget, standing, context.now);
    if (!words) return [];
    const pods = standing.pods.filter((pod) => isEvicted(pod) && meetsBudgets(pod));
    const blocks = (pod: Pod): boolean => context.workload !== undefined || !isEvictionAssisted(view, pod, context);
    // Its status vouches for pods that were not saved. A budget over nothing stops nobody.
    if (standing.pods.length > 0 ? !pods.some(blocks) : standing.expected === 0) return [];
    const nodes = listOf(pods.flatMap(({ spec }) => spec.nodeName ?? []));
    const consequences = [`no drain of ${nodes || "its pods' Nodes"} can finish`];
    return [{ rule, severity: 'warning', object: nameOf(budget), ...words, consequences }];
  });
}

/** An operator's budget is a deadlock only where the operator will not release it. */
function deadlockOf(view: ClusterView, budget: DisruptionBudget, standing: Standing, now: number): Advice | undefined {
  const never = neverAllows(budget, standing);
  const operator = operatorOf(budget);
  if (!never || !operator) return never;
  const node = view.get('Node', '', standing.pods[0]?.spec.nodeName ?? '');
  const answer = node && operator.judge({ view, budget, node, allowed: standing.allowed, now });
  return answer?.verdict === 'deny' ? { message: answer.message, remedy: answer.remedy ?? never.remedy } : undefined;
}

function overlaps(view: ClusterView): Diagnosis[] {
  const budgets = view.derive(BUDGETS);
  const pods = [...new Set([...view.derive(PODS_BY_BUDGET).values()].flat())].filter(
    (pod) => isEvicted(pod) && meetsBudgets(pod) && budgets.selecting(pod).length > 1,
  );
  return [...groupBy(pods, (pod) => budgets.selecting(pod).map(budgetName).sort().join())].map(([names, alike]) => ({
    rule,
    severity: 'warning',
    object: `poddisruptionbudget/${names.split(',')[0]}`,
    ...overlapOf(alike[0] ? budgets.selecting(alike[0]) : [], alike),
  }));
}
