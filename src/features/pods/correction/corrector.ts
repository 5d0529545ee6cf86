import { causeOf } from '../../../base/errors.ts';
import { listOf } from '../../../base/text.ts';
import { sleep } from '../../../base/waiting.ts';
import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { selectorsOf } from '../../../kube/api/list.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { Controller, type Enqueue, type Result } from '../../../kube/controller.ts';
import { keyOf, partsOf } from '../../../kube/informer.ts';
import { isKind } from '../../../kube/kinds.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { Query } from '../../../kube/query.ts';
import { readInto } from '../../../kube/read.ts';
import { type Route, routesOf, SERVICE_NAME_LABEL } from '../../../kube/routing.ts';
import { Store } from '../../../kube/store.ts';
import { isServingPod, podsOf } from '../backends.ts';
import { allProtected, protectedServices, servicesSelecting } from '../protection.ts';
import { podsWith, routingOf } from '../queries.ts';
import { correct, type Correction } from './correct.ts';
import { EndedPods, LATE_AFTER_MS, type RoutedPod } from './ended-pods.ts';
import { groupsOf, type RoutingObject } from './groups.ts';

const rule = 'endpoint-withdrawal';
type Source = Route['source'];

/** Together these bound a replica to 10 writes a second for one Service, and 50 in all. */
const WORKERS = 5;
const PAUSE_AFTER_WRITE_MS = 100;
/** Looking at the cache costs no request. */
const WAITING = { requeueAfter: 250 };
/** After a read that showed nothing to correct: the cache is behind, or there is no pod to add. */
const NOTHING_TO_DO = { requeueAfter: LATE_AFTER_MS };
const FORBIDDEN_FOR_MS = 5 * 60_000;

/**
 * Takes terminating and vanished pods out of a protected Service's endpoints when the controllers are late. It runs on
 * every replica, since the leader may have died with the controller manager. A key is a Service.
 */
export class Corrector {
  readonly controller = new Controller({
    name: 'endpoints',
    workers: WORKERS,
    watch: (enqueue, signal) => this.#watch(enqueue, signal),
    reconcile: (key, signal) => this.#reconcile(key, signal),
  });

  readonly #ended: EndedPods;
  readonly #forbiddenUntil = new Map<Source, number>();

  constructor(private readonly runtime: Runtime) {
    this.#ended = new EndedPods(runtime, runtime.cluster.view);
  }

  #watch(enqueue: Enqueue, signal: AbortSignal): void {
    const { cluster, config } = this.runtime;
    const enqueueAll = (): void => {
      for (const { service } of allProtected(cluster.view, config())) enqueue(keyOf(service), WAITING.requeueAfter);
    };
    const onChange = (_: unknown, object: KubeObject | undefined): void => {
      if (!object) return enqueueAll();
      if (isKind(object, 'Pod')) return this.#onPod(object, enqueue);
      const { namespace, name, labels } = object.metadata;
      enqueue(`${namespace}/${object.kind === 'Endpoints' ? name : labels[SERVICE_NAME_LABEL]}`, 20);
    };
    cluster.onChange(['Pod', 'Endpoints', 'EndpointSlice'], onChange, signal);
    enqueueAll();
  }

  #onPod(pod: Pod, enqueue: Enqueue): void {
    const { cluster, config } = this.runtime;
    this.#ended.notice(pod);
    if (this.#ended.isKnownLive(pod.metadata.namespace, pod.metadata)) return;
    for (const { service } of servicesSelecting(cluster.view, pod, config())) {
      enqueue(keyOf(service), WAITING.requeueAfter);
    }
  }

  async #reconcile(key: string, signal: AbortSignal): Promise<Result> {
    const { cluster, config, policyFor, now } = this.runtime;
    const [namespace, name] = partsOf(key);
    const inNamespace = protectedServices(cluster.view, config()).get(namespace);
    const service = inNamespace?.find((one) => one.service.metadata.name === name)?.service;
    if (!service || service.spec.publishNotReadyAddresses) return undefined;
    const suspects = this.#suspectsOf(service);
    if (suspects.length === 0) return undefined;
    if (!policyFor().enforces(rule)) return NOTHING_TO_DO;

    const late = await this.#ended.lateAmong(namespace, suspects, signal);
    const isDue = ({ kind }: { kind: Source }): boolean =>
      now() >= (this.#forbiddenUntil.get(kind) ?? 0) &&
      suspects.some(({ source, uid }) => source === kind && late.has(uid));
    const queries = routingOf(service).filter(isDue);
    if (queries.length === 0 || !podsOf(cluster.view, service).some(isServingPod)) return WAITING;
    const wasDue = await this.#correct(service, queries, late, signal);
    return wasDue ? WAITING : NOTHING_TO_DO;
  }

  /** The routed pods that the cache does not show to be alive. */
  #suspectsOf({ metadata: { namespace, name } }: Service): (RoutedPod & { source: Source })[] {
    const suspects = [];
    for (const { source, pod } of routesOf(this.runtime.cluster.view, namespace, name)) {
      if (!pod?.uid) continue;
      const routed = { source, name: pod.name, uid: pod.uid };
      if (!this.#ended.isKnownLive(namespace, routed)) suspects.push(routed);
    }
    return suspects;
  }

  /**
   * Decides on fresh reads alone, and resolves with whether anything was due. The endpoints are read before the pods,
   * so that a controller which has seen a later state of the pods makes the write conflict.
   */
  async #correct(
    { metadata: { namespace, name } }: Service,
    queries: (Query & { kind: Source })[],
    late: ReadonlySet<string>,
    signal: AbortSignal,
  ): Promise<boolean> {
    const fresh = new Store();
    const [routing] = await Promise.all([
      Promise.all(queries.map(async (query) => ({ kind: query.kind, objects: await this.#listWhole(query, signal) }))),
      readInto(fresh, this.runtime, [{ kind: 'Service', namespace, name }], signal),
    ]);
    const service = fresh.get('Service', namespace, name);
    if (!service || service.spec.publishNotReadyAddresses || Object.keys(service.spec.selector).length === 0) {
      return false;
    }
    await readInto(fresh, this.runtime, [podsWith(namespace, service.spec.selector)], signal);
    const facts = { service, late, serving: podsOf(fresh, service).filter(isServingPod) };
    let due = false;
    for (const { kind, objects } of routing) {
      const groups = objects.flatMap((object) => groupsOf(kind, object));
      for (const correction of correct(groups, facts)) {
        due = true;
        const written = await this.#write(kind, service, correction, signal);
        await sleep(PAUSE_AFTER_WRITE_MS, signal);
        // The next correction may take out the last old address, counting on one that this write was to add.
        if (!written) break;
      }
    }
    return due;
  }

  async #listWhole(query: Query, signal: AbortSignal): Promise<RoutingObject[]> {
    const settings = { query: selectorsOf(query), signal };
    const { items } = await this.runtime.client.get<{ items: RoutingObject[] }>(
      pathTo(query.kind, query.namespace),
      settings,
    );
    return items;
  }

  /** The object's `resourceVersion` is the precondition. Resolves with whether it was written. */
  async #write(kind: Source, service: Service, correction: Correction, signal: AbortSignal): Promise<boolean> {
    const { object, takenOut, added } = correction;
    const name = object.metadata?.name ?? '';
    try {
      await this.runtime.client.replace(pathTo(kind, service.metadata.namespace, name), object, { signal });
    } catch (error) {
      if (hasStatus(error, 404, 409)) return false;
      if (!hasStatus(error, 403)) throw error;
      this.#forbiddenUntil.set(kind, this.runtime.now() + FORBIDDEN_FOR_MS);
      const message = `${kind} ${name} is late, and the guard may not correct it: ${causeOf(error)}`;
      this.#record(service, { outcome: 'warned', message });
      return false;
    }
    const changes = [];
    if (takenOut.length > 0) changes.push(`took out ${listOf(takenOut)}, which had ended`);
    if (added.length > 0) changes.push(`added ${listOf(added)}`);
    const message = `the endpoint controllers are late, so the guard corrected ${kind} ${name}: it ${changes.join(', and ')}.`;
    const evidence = { kind, takenOut: takenOut.slice(0, 10), added: added.slice(0, 10) };
    this.#record(service, { outcome: 'acted', message, evidence });
    return true;
  }

  #record(object: Service, what: Pick<Decision, 'outcome' | 'message' | 'evidence'>): void {
    this.runtime.record({
      rule,
      verdict: 'allow',
      mode: 'enforce',
      user: GUARD_NAME,
      action: 'correct',
      object,
      ...what,
    });
  }
}
