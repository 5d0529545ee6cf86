import { within } from '../../../base/waiting.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { SETTINGS_CONFIG_MAP } from '../../../engine/installation/installation.ts';
import { judge } from '../../../engine/judge.ts';
import { type Rule, worstOf } from '../../../engine/rule.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { getObject } from '../../../kube/api/get.ts';
import { pathOf, pathTo } from '../../../kube/api/paths.ts';
import type { Change } from '../../../kube/change.ts';
import { Controller, type Reconciler, type Result } from '../../../kube/controller.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { readInto } from '../../../kube/read.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { canSpareHost } from '../../../topology/removal.ts';
import { guardBudget, refusedBy, usualMinimum } from './budget.ts';
import { removeBudget } from './release.ts';
import { budgetIn, isViewComplete, wantsGuardPods } from './wanted.ts';

/** Looking costs no request. */
const AGAIN = { requeueAfter: 500 };
/** While the budget refuses some host, the rules are asked this often whether they agree. */
const JUDGE_EVERY_MS = 5000;
/** A guard pod that is starting is ready well within this, so the budget is not lowered for it. */
const LOWER_AFTER_MS = 10_000;

/** Keeps the budget at all hosts but one, unless that would refuse a drain that the rules allow. */
export function budgetController(runtime: Runtime, rules: readonly Rule[]): Controller {
  return new Controller(new BudgetReconciler(runtime, rules));
}

class BudgetReconciler implements Reconciler {
  readonly name = 'guard-budget';
  #judgedAt = -Infinity;
  /** Since when the rules have allowed a drain that the usual budget refuses. */
  #disagreeingSince: number | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly rules: readonly Rule[],
  ) {}

  async reconcile(_: string, signal: AbortSignal): Promise<Result> {
    const { cluster, config, policyFor, now } = this.runtime;
    const { view } = cluster;
    if (!isViewComplete(this.runtime)) return AGAIN;
    const plane = controlPlaneIn(view);
    const usual = usualMinimum(plane);
    const refused = refusedBy(plane, usual);
    const isOverridden = refused.some(({ node }) => policyFor(node).override);

    if (isOverridden || !wantsGuardPods(view, policyFor(), config()) || !canSpareHost(plane)) {
      await this.#write(0, signal);
    } else if (!refused[0]) {
      this.#disagreeingSince = undefined;
      await this.#write(usual, signal);
    } else if (now() - this.#judgedAt >= JUDGE_EVERY_MS) {
      this.#judgedAt = now();
      await this.#write(await this.#minimumByRules(refused[0].node, signal), signal);
    }
    return AGAIN;
  }

  /** On fresh reads and probes, as a review would have them. */
  async #minimumByRules(anyHost: Node, signal: AbortSignal): Promise<number> {
    const { cluster, gatherer, namespace, now } = this.runtime;
    const view = cluster.view.fork();
    await within(JUDGE_EVERY_MS, signal, async (soon) => {
      await readInto(view, this.runtime, [{ kind: 'Pod', namespace }], soon);
      await gatherer.gather(view, drainOf(anyHost), soon);
    });
    const plane = controlPlaneIn(view);
    const usual = usualMinimum(plane);
    const allowed = refusedBy(plane, usual).filter(({ node }) => this.#allowsDrain(view, node));
    if (allowed.length === 0) {
      this.#disagreeingSince = undefined;
      return usual;
    }
    this.#disagreeingSince ??= now();
    const hasLasted = now() - this.#disagreeingSince >= LOWER_AFTER_MS;
    return hasLasted ? Math.min(...allowed.map(({ needs }) => needs)) : usual;
  }

  #allowsDrain(view: ClusterView, node: Node): boolean {
    const { config, policyFor, now } = this.runtime;
    const enforced = this.rules.filter(({ id }) => policyFor(node).enforces(id));
    return worstOf(judge(enforced, view, drainOf(node), { now: now(), settings: config() })) === 'allow';
  }

  /** A budget that wants no pod is deleted: with no controller manager to count it, it would refuse whatever it said. */
  async #write(minAvailable: number, signal: AbortSignal): Promise<void> {
    const { cluster, client, namespace, log } = this.runtime;
    const found = budgetIn(cluster.view);
    if ((found?.spec.minAvailable ?? 0) === minAvailable) return;
    if (minAvailable === 0) {
      await removeBudget(client, namespace);
    } else if (found) {
      await client.patch(pathOf('PodDisruptionBudget', found), 'merge', { spec: { minAvailable } }, { signal });
    } else {
      const settings = await getObject(client, 'ConfigMap', { namespace, name: SETTINGS_CONFIG_MAP }, { signal });
      const budget = guardBudget(minAvailable, settings);
      await client.create(pathTo('PodDisruptionBudget', namespace), budget, { signal }).catch(ignoring(409));
    }
    log.info({ minAvailable }, minAvailable > 0 ? "set the hosts' budget" : "lifted the hosts' budget");
  }
}

function drainOf(node: Node): Change {
  return { type: 'remove-host', step: 'drain', node, actor: { username: GUARD_NAME, groups: [] } };
}
