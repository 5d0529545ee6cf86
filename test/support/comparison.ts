import { addNodePair, Application, ARMS } from '../../lab/compare/application.ts';
import { Observer } from '../../lab/compare/observer.ts';
import { startLab, until } from '../../lab/index.ts';

export async function startComparisonLab(config) {
  const lab = await startLab({ controllers: ['resourcequota'] });
  const guard = await lab.startGuard({ config });
  return { lab, guard, observer: new Observer(lab) };
}

/** Runs `play` for both arms at once, and gives `{ unguarded, guarded }`. */
export async function inBothArms(play) {
  return Object.fromEntries(await Promise.all(ARMS.map(async (arm) => [arm, await play(arm)])));
}

export const inBoth = (outcome) => ({ unguarded: outcome, guarded: outcome });

/** One arm's copy of an application, in a namespace and on two Nodes of its own. It has no pods yet. */
export async function createCopy(observer, name, arm, options = {}) {
  const namespace = `${name}-${arm}`;
  const nodes = await addNodePair(observer.lab, namespace);
  return Application.create(observer, arm, { namespace, nodes, ...options });
}

/** Whether the condition comes true, given far more time than it needs. */
export function comesTrue(condition, timeoutMs = 20_000) {
  return until('', condition, timeoutMs).catch(() => false);
}

export function untilBudgetCounted(copy) {
  return until(`the budget of ${copy.reference}`, () => isBudgetCounted(copy));
}

/** The budget's status is of its present spec and of the pods as they are. */
export function isBudgetCounted(copy) {
  const { metadata, status } = copy.budget ?? {};
  const pods = copy.pods().length;
  return (
    status?.observedGeneration === metadata?.generation &&
    status?.currentHealthy === pods &&
    status.expectedPods === pods &&
    !status.disruptedPods
  );
}

/** Resolves once the quota is in force. */
export async function limitPods(lab, namespace, pods) {
  const metadata = { name: 'pods', namespace };
  await lab.api.apply({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard: { pods: String(pods) } } });
  await until(`the quota of ${namespace}`, async () => {
    const { status } = await lab.api.get('v1/ResourceQuota', `${namespace}/pods`);
    return status.hard.pods === String(pods) && status.used.pods;
  });
}
