// `kubectl drain` carries on after a refused cordon, and never asks for it again. Left uncordoned, the host would get a
// new guard pod, and the next host could be drained too. A review proves nothing, so the guard cordons only once the
// pod that the same caller went on to evict is really gone.
import { causeOf } from '../../../base/errors.ts';
import { until } from '../../../base/flights.ts';
import type { Enforcement, Runtime } from '../../../engine/feature.ts';
import { type Finding, worstOf } from '../../../engine/rule.ts';
import { getObject } from '../../../kube/api/get.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import type { Change } from '../../../kube/change.ts';
import { Controller, type Enqueue, type Result } from '../../../kube/controller.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isLive } from '../../../kube/objects/workloads.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { guardPodsOf, hostNodes, isGuardObject } from '../../../topology/guard-pods.ts';
import {
  CORDON_REFUSED,
  DRAINED,
  type Drained,
  drainedOf,
  hasDrainMark,
  REFUSAL_LASTS_MS,
  type RefusedCordon,
  refusedCordonOf,
  unmark,
} from './drain-marks.ts';
import { evict } from './evict.ts';

const RENEW_AFTER_MS = REFUSAL_LASTS_MS / 3;
/** A ReplicaSet replaces the evicted pod at once, and the scheduler can place it before it sees the cordon. */
const RACE_MS = 5000;
/** An earlier release cordoned on admission. Another webhook may hold that eviction for this long. */
const EVICTED_WITHIN_MS = 30_000;
const AGAIN = { requeueAfter: 1000 };

/** Whether this eviction of a guard pod is on its own, as the descheduler's is. */
export function isLoneEviction(view: ClusterView, change: Change, now: number): boolean {
  if (change.type !== 'remove-host' || change.step !== 'drain') return false;
  const node = view.get('Node', '', change.node.metadata.name) ?? change.node;
  return !isBeingDrained(view, node.metadata.name) && refusedCordonOf(node, now)?.caller !== change.actor.username;
}

export class Cordoner {
  /** On every replica. The keys are Nodes. */
  readonly controller = new Controller({
    name: 'guard-cordons',
    watch: (enqueue, signal) => this.#watch(enqueue, signal),
    reconcile: (name, signal) => this.#reconcile(name, signal),
  });

  constructor(private readonly runtime: Runtime) {}

  /** Notes a cordon that `findings` refuse, and the evictions that follow it. Never rejects. */
  async note({ change, view, overridden, signal }: Enforcement, findings: readonly Finding[]): Promise<void> {
    if (change.type !== 'remove-host' || change.step === 'delete-machine') return;
    const node = view.get('Node', '', change.node.metadata.name);
    if (!node || node.spec.unschedulable || guardPodsOf(view, node.metadata.name).length === 0) return;
    const { log, now } = this.runtime;
    const caller = change.actor.username;
    const isRefused = !overridden && worstOf(findings) !== 'allow';
    try {
      // A write outlasts the review if it must: etcd may be electing a leader just now.
      if (change.step === 'cordon' && isRefused)
        await until(signal, this.#mark(node, { version: 1, caller, at: now() }));
      if (change.guardPod) await until(signal, this.#noteEviction(node, caller, change.guardPod));
    } catch (error) {
      log.warn({ node: node.metadata.name, cause: causeOf(error) }, 'could not note a refused cordon');
    }
  }

  async #noteEviction(node: Node, caller: string, name: string): Promise<void> {
    const { client, namespace, now } = this.runtime;
    const refused = refusedCordonOf(node, now());
    if (refused?.caller !== caller) return;
    if (refused.pod?.name === name && now() - refused.at < RENEW_AFTER_MS) return;
    // Admission comes before the API server looks for the pod.
    const pod = await getObject(client, 'Pod', { namespace, name });
    if (pod?.spec.nodeName !== node.metadata.name || !isLive(pod)) return;
    await this.#mark(node, { ...refused, at: now(), pod: { name, uid: pod.metadata.uid } });
  }

  async #mark(node: Node, refused: RefusedCordon): Promise<void> {
    const patch = { metadata: { annotations: { [CORDON_REFUSED]: JSON.stringify(refused) } } };
    await this.runtime.client.patch(pathOf('Node', node), 'merge', patch);
  }

  #watch(enqueue: Enqueue, signal: AbortSignal): void {
    const { cluster } = this.runtime;
    const enqueueMarked = (): void => {
      for (const { metadata } of hostNodes(cluster.view).filter(hasDrainMark)) enqueue(metadata.name);
    };
    const onNode = (_: unknown, node?: KubeObject): void => {
      if (!node || hasDrainMark(node)) enqueueMarked();
    };
    const onPod = (_: unknown, pod?: KubeObject): void => {
      if (pod && isGuardObject(pod)) enqueueMarked();
    };
    cluster.onChange(['Node'], onNode, signal);
    cluster.onChange(['Pod'], onPod, signal);
    enqueueMarked();
  }

  async #reconcile(name: string, signal: AbortSignal): Promise<Result> {
    const { cluster, client, now } = this.runtime;
    const node = cluster.view.get('Node', '', name);
    if (!node || !hasDrainMark(node)) return undefined;
    const drained = drainedOf(node);
    if (node.spec.unschedulable && drained) return this.#keepDrained(node, drained, signal);
    const refused = refusedCordonOf(node, now());
    if (node.spec.unschedulable || !refused) return unmark(client, node);
    if (refused.pod && (await this.#isGone(refused.pod.name, signal)))
      await this.#cordon(node, refused, refused.pod.uid);
    return AGAIN;
  }

  async #isGone(name: string, signal: AbortSignal): Promise<boolean> {
    const { cluster, client, namespace } = this.runtime;
    const cached = cluster.view.get('Pod', namespace, name);
    if (cached && isLive(cached)) return false;
    const pod = await getObject(client, 'Pod', { namespace, name }, { signal });
    return !pod || !isLive(pod);
  }

  async #cordon(node: Node, { caller }: RefusedCordon, pod: string): Promise<void> {
    const { client, policyFor, record, now } = this.runtime;
    // A lower mode deletes the guard pods.
    if (!policyFor(node).enforces('etcd-quorum')) return;
    const drained: Drained = { version: 1, pod, at: now(), cordoned: true };
    const annotations = { [CORDON_REFUSED]: null, [DRAINED]: JSON.stringify(drained) };
    const metadata = { resourceVersion: node.metadata.resourceVersion, annotations };
    await client.patch(pathOf('Node', node), 'merge', { metadata, spec: { unschedulable: true } });
    const message = `cordoned ${node.metadata.name}: ${caller} has drained it, after its cordon had been refused.`;
    const decision = { rule: 'control-plane-budget', verdict: 'allow', outcome: 'acted', mode: 'enforce' } as const;
    record({ ...decision, user: GUARD_NAME, action: 'cordon', object: node, message });
  }

  async #keepDrained(node: Node, drained: Drained, signal: AbortSignal): Promise<Result> {
    const { cluster, client, now } = this.runtime;
    const pod = guardPodsOf(cluster.view, node.metadata.name).find(({ spec }) => spec.nodeName);
    if (!pod) return undefined;
    if (pod.metadata.uid === drained.pod) {
      const hasStayed = now() - drained.at > EVICTED_WITHIN_MS;
      return hasStayed ? unmark(client, node, { uncordon: drained.cordoned }) : AGAIN;
    }
    const slippedIn = Date.parse(pod.metadata.creationTimestamp ?? '') <= drained.at + RACE_MS;
    if (!slippedIn) return undefined;
    const outcome = await evict(client, pod, { signal });
    return outcome === 'refused' ? AGAIN : undefined;
  }
}
