import type { Mutation, Runtime } from '../../../engine/feature.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { list } from '../../../kube/api/list.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { Controller, type Enqueue } from '../../../kube/controller.ts';
import { keyOf, partsOf } from '../../../kube/informer.ts';
import { isKind } from '../../../kube/kinds.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { readInto } from '../../../kube/read.ts';
import type { Store } from '../../../kube/store.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { creationFailureOf, deploymentNameOf, deploymentOf, isWorkloadComplete, workloadOf } from '../owners.ts';
import { type ProtectedService, serviceName } from '../protection.ts';
import { podsWith } from '../queries.ts';
import { decideSleep, type SleepDecision } from './decide.ts';
import { addedSleepOf, gracePatch, hasPreStop, NO_SLEEP, sleepPatch } from './hooks.ts';
import { APPEARS_WITHIN_MS, Offers } from './offers.ts';

const rule = 'endpoint-withdrawal';

/** Quota is checked last, so it clears the sleep of blame. But a ReplicaSet's condition keeps only the first cause. */
const UNDER_QUOTA_MS = 60_000;

/** Adds the sleep to new pods, and leaves it out where a pod cannot be made with it. */
export class Sleeper {
  /** Marks the pods whose sleep was withheld, so that `status` can say why. */
  readonly controller = new Controller({
    name: 'sleeps',
    watch: (enqueue, signal) => this.#watch(enqueue, signal),
    reconcile: (key, signal) => this.#markWithheld(key, signal),
  });

  readonly #offers: Offers;

  constructor(private readonly runtime: Runtime) {
    this.#offers = new Offers(runtime.now);
  }

  async mutate(pod: Pod, dryRun: boolean, signal: AbortSignal): Promise<Mutation | undefined> {
    if (pod.spec.containers.every(hasPreStop)) return undefined;
    const decision = await this.#decide(pod, signal);
    if (decision.type !== 'sleep') return undefined;
    const { seconds, via, workload } = decision;
    // A controller's pod has no name yet, so the record is about the controller.
    const added = addedSleepOf(pod, workload);
    if (added !== undefined) {
      const message = `gave the preStop sleep to a container that was injected into a new pod of Service ${serviceName(via)}.`;
      return { rule, patch: sleepPatch(pod, Math.min(added, seconds)), message, about: workload };
    }
    if (!dryRun && !(await this.#mayOffer(pod, via, signal))) return undefined;
    const message = `gave a new pod of Service ${serviceName(via)} a preStop sleep of ${seconds}s, so that it serves while it leaves its endpoints.`;
    return { rule, patch: [...sleepPatch(pod, seconds), ...gracePatch(pod, seconds)], message, about: workload };
  }

  /** A workload's first pod can be here before the workload, or the hook in its new template, has reached the cache. */
  async #decide(pod: Pod, signal: AbortSignal): Promise<SleepDecision> {
    const { cluster, config } = this.runtime;
    const cached = decideSleep(cluster.view, pod, config());
    if (cached.type === 'none') return cached;
    if (cached.type === 'sleep' && knowsOwnersOf(cluster.view, pod)) return cached;
    return decideSleep(await this.#withOwnersOf(pod, signal), pod, config());
  }

  async #withOwnersOf(pod: Pod, signal: AbortSignal): Promise<Store> {
    const { namespace } = pod.metadata;
    const view = this.runtime.cluster.view.fork();
    const workload = workloadOf(pod);
    if (workload) await readInto(view, this.runtime, [{ ...workload, namespace }], signal);
    const name = deploymentNameOf(view, pod);
    if (name) await readInto(view, this.runtime, [{ kind: 'Deployment', namespace, name }], signal);
    return view;
  }

  async #mayOffer(pod: Pod, { service }: ProtectedService, signal: AbortSignal): Promise<boolean> {
    const { client, cluster } = this.runtime;
    // The review may be forged, and its pod would never appear. A controller that is refused comes back.
    if (!this.#offers.has(pod) && isWorkloadComplete(cluster.view, pod)) return true;
    const underQuota = creationFailureOf(cluster.view, pod)?.includes('exceeded quota');
    const patienceMs = underQuota ? UNDER_QUOTA_MS : APPEARS_WITHIN_MS;
    if (this.#offers.isOverdue(pod, patienceMs)) {
      // The watch may be what is late.
      const { objects } = await list(client, podsWith(pod.metadata.namespace, service.spec.selector), signal);
      for (const existing of objects as Pod[]) this.#offers.notice(existing);
    }
    return this.#offers.offer(pod, patienceMs);
  }

  #watch(enqueue: Enqueue, signal: AbortSignal): void {
    this.runtime.cluster.onChange(
      ['Pod'],
      (_, pod) => {
        if (pod && isKind(pod, 'Pod') && this.#offers.notice(pod)) enqueue(keyOf(pod));
      },
      signal,
    );
  }

  /** Afterwards, and not in the patch, because whatever refused the sleep might refuse an annotation too. */
  async #markWithheld(key: string, signal: AbortSignal): Promise<void> {
    const { client, cluster, record } = this.runtime;
    const pod = cluster.view.get('Pod', ...partsOf(key));
    if (!pod || !isLive(pod) || NO_SLEEP in pod.metadata.annotations) return;
    const patch = {
      metadata: { resourceVersion: pod.metadata.resourceVersion, annotations: { [NO_SLEEP]: 'refused' } },
    };
    const marked = await client
      .patch(pathOf('Pod', pod), 'merge', patch, { signal })
      .catch(ignoring(400, 403, 404, 409, 422));
    if (!marked) return;
    const message = `${pod.metadata.name} was made without a sleep, because the pod before it did not appear with one.`;
    const action = 'withhold-sleep';
    record({
      rule,
      verdict: 'allow',
      outcome: 'acted',
      mode: 'enforce',
      user: GUARD_NAME,
      action,
      object: pod,
      message,
    });
  }
}

/** Whether the view has all that the decision needs of the pod's owners, given that it has the workload itself. */
function knowsOwnersOf(view: ClusterView, pod: Pod): boolean {
  // A Deployment makes a new ReplicaSet for each template, so the cached one has this pod's.
  if (deploymentNameOf(view, pod) !== undefined) return deploymentOf(view, pod) !== undefined;
  // Other workloads change their template in place: a hook may be an injected sidecar's, or that of a newer template.
  return !pod.spec.containers.some(hasPreStop);
}
