import { randomUUID } from 'node:crypto';
import type { V1Job, V1Pod, V1PodList, V1ServiceList } from '@kubernetes/client-node';
import { causeOf } from '../../../../base/errors.ts';
import { Flights } from '../../../../base/flights.ts';
import { distinct } from '../../../../base/text.ts';
import { type Clock, repeatEvery, sleep } from '../../../../base/waiting.ts';
import type { Config } from '../../../../config/config.ts';
import type { KubeClient } from '../../../../kube/api/client.ts';
import { ignoring } from '../../../../kube/api/errors.ts';
import { apiPath, pathTo } from '../../../../kube/api/paths.ts';
import { GUARD_NAME } from '../../../../kube/marks.ts';
import { nameOf } from '../../../../kube/objects/fields.ts';
import type { Service } from '../../../../kube/objects/networking.ts';
import type { ClusterView } from '../../../../kube/view.ts';
import { imageForCommand, readGuardPod, replicasIn } from '../../../control-plane/index.ts';
import { allProtected } from '../../../pods/index.ts';
import { ROUND_MS, timeOf } from '../receipt.ts';
import type { Sample } from '../tally.ts';
import { destinationOf } from './destinations.ts';
import {
  CONTAINER,
  daemonSet,
  INSTANCE,
  nodesToProbeFrom,
  OUTLIVES_SECONDS,
  type ProbeSpec,
  timerJob,
} from './objects.ts';
import { PodLog } from './pod-log.ts';
import type { Destination } from './program.ts';

/** For each pod. */
const MOST_REQUESTS_A_SECOND = 100;
const MOST_SERVICES = 100;
const READ_EVERY_MS = 1000;
const RENEW_EVERY_MS = 30_000;
const START_WITHIN_MS = 60_000;
/** How long the other pods are waited for once one works, and all of them for their last results. */
const STRAGGLERS_MS = 10_000;
const HOPELESS = /^(ImagePullBackOff|ErrImageNeverPull|InvalidImageName|CreateContainerConfigError|CrashLoopBackOff)$/;

export interface ServiceProbeOptions {
  client: KubeClient;
  view: ClusterView;
  config: Config;
  image?: string;
  /** Where it runs if no guard does. */
  defaultNamespace: string;
  now: Clock;
  onSample(target: string, sample: Sample): void;
}

/** Sends requests through the protected Services' ClusterIPs, from pods on a few Nodes. */
export class ServiceProbe {
  readonly #name = `${GUARD_NAME}-probe-${randomUUID().slice(0, 8)}`;
  readonly #namespace: string;
  readonly #probed: { service: Service; destination: Destination }[] = [];
  readonly #whyNot = new Map<string, string>();
  /** By the pod's uid. */
  readonly #logs = new Map<string, { node: string; log: PodLog }>();
  readonly #reads = new Flights<void>();
  readonly #stopping = new AbortController();
  #pods: V1Pod[] = [];
  #lastError: string | undefined;
  #creating: Promise<unknown> | undefined;

  constructor(private readonly options: ServiceProbeOptions) {
    this.#namespace = replicasIn(options.view)[0]?.metadata.namespace ?? options.defaultNamespace;
  }

  /** Resolves once its requests count, and rejects with why they never will. */
  async start(): Promise<void> {
    const { client, view } = this.options;
    const image = await this.#image();
    await this.#chooseServices();
    if (this.#probed.length === 0) return;
    const nodes = nodesToProbeFrom(view.list('Node'));
    if (nodes.length === 0) throw new Error('no Node is known to be Ready');
    const task = { everyMs: this.#everyMs, destinations: this.#probed.map(({ destination }) => destination) };
    const spec = { name: this.#name, nodes, task, ...image };
    this.#stopping.signal.throwIfAborted();
    this.#creating = client
      .create<V1Job>(apiPath('batch/v1', 'jobs', this.#namespace), timerJob(spec))
      .then((job) => client.create(pathTo('DaemonSet', this.#namespace), daemonSet(spec, job.metadata?.uid ?? '')));
    await this.#creating;
    void this.#keepAlive();
    void this.#keepReading();
    await this.#untilWarm(nodes.length);
  }

  /** Why a Service gets no request that counts. */
  whyNot(target: string): string {
    const index = this.#probed.findIndex(({ service }) => nameOf(service) === target);
    if (index < 0) return this.#whyNot.get(target) ?? 'it was not protected when the watch began';
    const failure = [...this.#logs.values()].map(({ log }) => log.failureOf(index)).find(Boolean);
    return `the probe never reached it steadily${failure ? `: ${failure}` : ''}`;
  }

  /** Counts every request that was sent up to `end`. Returns the gaps. */
  async finish(end: number): Promise<string[]> {
    const { now } = this.options;
    const current = (): { node: string; log: PodLog }[] => this.#pods.map((pod) => this.#logOf(pod));
    while (now() < end + STRAGGLERS_MS && current().some(({ log }) => log.readUpTo < end)) await sleep(100);
    const gaps: string[] = [];
    for (const { node, log } of current()) {
      const since = Number.isFinite(log.readUpTo) ? ` after ${timeOf(log.readUpTo)}` : '';
      if (log.readUpTo >= end) log.flush();
      else gaps.push(`the requests from ${node}${since}: the probe there is not running, or its log cannot be read`);
    }
    return gaps;
  }

  /** Deletes all that it made. What cannot be deleted now goes with the Job's deadline. */
  async remove(): Promise<void> {
    const { client } = this.options;
    this.#stopping.abort();
    if (!this.#creating) return;
    await this.#creating.catch(() => undefined);
    // The garbage collector would follow the Job, but only after the command has returned.
    const options = { propagationPolicy: 'Background' };
    await client.delete(this.#jobPath, options).catch(ignoring(403, 404));
    await client.delete(pathTo('DaemonSet', this.#namespace, this.#name), options).catch(ignoring(403, 404));
    await client.delete(pathTo('Pod', this.#namespace), {}, { query: this.#selector }).catch(ignoring(403));
    this.#creating = undefined;
  }

  get #jobPath(): string {
    return apiPath('batch/v1', 'jobs', this.#namespace, this.#name);
  }

  get #selector(): { labelSelector: string } {
    return { labelSelector: `${INSTANCE}=${this.#name}` };
  }

  get #everyMs(): number {
    return Math.max(ROUND_MS, (1000 * this.#probed.length) / MOST_REQUESTS_A_SECOND);
  }

  async #image(): Promise<Pick<ProbeSpec, 'image' | 'imagePullSecrets'>> {
    const { client, view, config, image: asked } = this.options;
    const image = imageForCommand(view, config, asked);
    const guard = await readGuardPod(client, view);
    return { image, imagePullSecrets: guard?.spec?.imagePullSecrets };
  }

  async #chooseServices(): Promise<void> {
    const { client, view, config } = this.options;
    if (!view.covers('Service')) throw new Error('the Services cannot be read');
    const services = allProtected(view, config).map(({ service }) => service);
    for (const namespace of distinct(services.map(({ metadata }) => metadata.namespace))) {
      // The view keeps no port's protocol.
      const { items } = await client.get<V1ServiceList>(pathTo('Service', namespace));
      for (const service of services.filter(({ metadata }) => metadata.namespace === namespace)) {
        const destination = destinationOf(items.find(({ metadata }) => metadata?.name === service.metadata.name) ?? {});
        if ('whyNot' in destination) this.#whyNot.set(nameOf(service), destination.whyNot);
        else if (this.#probed.length < MOST_SERVICES) this.#probed.push({ service, destination });
        else this.#whyNot.set(nameOf(service), `only ${MOST_SERVICES} Services are probed`);
      }
    }
  }

  async #untilWarm(wanted: number): Promise<void> {
    const { signal } = this.#stopping;
    let deadline = performance.now() + START_WITHIN_MS;
    let warm = 0;
    while (performance.now() < deadline) {
      await sleep(200);
      signal.throwIfAborted();
      warm = this.#pods.filter((pod) => this.#logOf(pod).log.isWarm).length;
      if (warm + this.#pods.filter(isHopeless).length >= wanted) break;
      if (warm > 0) deadline = Math.min(deadline, performance.now() + STRAGGLERS_MS);
    }
    if (warm > 0) return;
    const said = [...this.#pods.map(troubleOf), this.#lastError].find(Boolean);
    throw new Error(said ?? `no pod of it ran. The Events of ${this.#namespace} say why`);
  }

  async #keepAlive(): Promise<void> {
    const { signal } = this.#stopping;
    const createdAt = performance.now();
    await repeatEvery(RENEW_EVERY_MS, signal, async () => {
      const activeDeadlineSeconds = Math.round((performance.now() - createdAt) / 1000) + OUTLIVES_SECONDS;
      await this.options.client
        .patch(this.#jobPath, 'merge', { spec: { activeDeadlineSeconds } }, { signal })
        .catch(this.#noteError);
    });
  }

  async #keepReading(): Promise<void> {
    const { signal } = this.#stopping;
    const settings = { query: this.#selector, signal, timeoutMs: 3000 };
    for (; !signal.aborted; await sleep(READ_EVERY_MS, signal)) {
      const list = await this.options.client
        .get<V1PodList>(pathTo('Pod', this.#namespace), settings)
        .catch(this.#noteError);
      if (list) this.#pods = list.items.filter(({ spec }) => spec?.nodeName);
      // A Node that is down must not hold up the others.
      for (const pod of this.#pods)
        this.#reads.join(pod.metadata?.uid ?? '', () => this.#logOf(pod).log.catchUp()).catch(this.#noteError);
    }
  }

  #logOf({ metadata: { name, uid = '' } = {}, spec }: V1Pod): { node: string; log: PodLog } {
    const known = this.#logs.get(uid);
    if (known) return known;
    const { client, now } = this.options;
    const node = spec?.nodeName ?? '';
    const path = `${pathTo('Pod', this.#namespace, name)}/log`;
    const { signal } = this.#stopping;
    const log = new PodLog({
      destinations: this.#probed.length,
      now,
      // A 400 says that there is no such container, yet or any more.
      read: async (query) =>
        (await client.text(path, { query: { ...query, container: CONTAINER }, signal }).catch(ignoring(400))) ?? '',
      count: (index, at, failure) => this.#count(index, at, failure && `from ${node}: ${failure}`),
    });
    this.#logs.set(uid, { node, log });
    return { node, log };
  }

  #count(index: number, at: number, failure: string | undefined): void {
    const { service, destination } = this.#probed[index] ?? {};
    if (!service) return;
    const present = this.options.view.get('Service', service.metadata.namespace, service.metadata.name);
    // The address of a Service that was deleted has no clients.
    if (present?.spec.clusterIP !== destination?.address) return;
    this.options.onSample(nameOf(service), { at, everyMs: this.#everyMs, connection: 'new', failure });
  }

  readonly #noteError = (error: unknown): undefined => {
    this.#lastError = causeOf(error);
  };
}

function isHopeless({ status }: V1Pod): boolean {
  return HOPELESS.test(status?.containerStatuses?.[0]?.state?.waiting?.reason ?? '');
}

function troubleOf({ status }: V1Pod): string | undefined {
  const { state, lastState } = status?.containerStatuses?.[0] ?? {};
  return lastState?.terminated?.message?.trim() ?? state?.waiting?.message ?? state?.waiting?.reason;
}
