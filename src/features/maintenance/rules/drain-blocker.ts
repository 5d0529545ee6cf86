import { groupBy } from '../../../base/collections.ts';
import { compare, listOf } from '../../../base/text.ts';
import type { CheckContext, Diagnosis, FindingBody, Rule } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { isEvictionAssisted } from '../../pods/index.ts';
import { blockersOn, evictedFrom } from '../drains/blockers.ts';
import { budgetName, neverAllows, overlapOf, standingIn } from '../drains/budgets.ts';
import { GRANT } from '../drains/evidence.ts';
import { BUDGETS, isEvicted, meetsBudgets, PODS_BY_BUDGET } from '../drains/pods.ts';

const rule = 'drain-blocker';
const SAVE = 'Save them all:\nkubectl get pods,pdb -A -o yaml > pods-pdb.yaml';

export const drainBlocker: Rule = {
  id: rule,
  about: {
    summary: 'A Node may go only if its drain would finish.',
    why: 'A drain that cannot finish retries for ever or fails halfway, and leaves the Node cordoned with some of its pods gone.',
    gates:
      'Nothing at admission. `can-remove node/…` refuses for a budget that allows no eviction, two budgets on one pod, a pod with no controller, a pod long past its grace period, and pods whose kubelet is silent. A budget that the guard will satisfy with a replacement is no blocker.',
    reports: 'A budget that can never allow an eviction, and two budgets on one pod.',
    remedy: 'Add a replica, relax the budget, or repair the pods that use it up. Each finding has the command.',
  },
  judge(view, change, context) {
    if (change.type !== 'drain-node') return [];
    const answers = [...blockersOn(view, change.node, context), ...unseen(view, change.node)];
    return answers.map((answer) => ({ rule, ...answer }));
  },
  check: (view, context) =>
    [...deadlocks(view, context), ...overlaps(view)].sort((a, b) => compare(a.object, b.object)),
};

/** A cluster may have no budgets and a Node no pods, so a save that lacks them is only remarked on. */
function unseen(view: ClusterView, node: Node): FindingBody[] {
  const { drains } = view.evidence;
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
  if (view.derive(ANY_SAVED).budgets || evictedFrom(view, node).length === 0) return [];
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
    const words = neverAllows(budget, standing);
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
