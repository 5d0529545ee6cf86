import type { KubernetesObject, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { hasCondition } from '../kubelet/status.ts';
import type { Lab } from '../lab.ts';
import { outputOf } from '../process.ts';
import { untilSleepsAdded } from '../sleeps.ts';
import { until } from '../wait.ts';
import { type Shape, servicesOf, workloadOf } from './manifests.ts';
import type { Observer } from './observer.ts';

export const ARMS = ['unguarded', 'guarded'] as const;
/** One side of a comparison: the Service is opted in or out, and all else is the same. */
export type Arm = (typeof ARMS)[number];

export interface ApplicationOptions extends Partial<Shape> {
  namespace: string;
  budget?: object;
}

const HOLD = 'kube-interlock.dev/hold';
const VERSION = 'version';

/** A workload of pods that do nothing, behind a Service. It is judged only by what the API server shows. */
export class Application {
  readonly shape: Shape;
  readonly name: string;
  readonly namespace: string;
  readonly reference: string;
  readonly nodes: string[];
  /** The fewest serving pods at any moment since it was last reset. */
  leastServing = Infinity;
  private readonly lab: Lab;
  private versions = 0;
  private version: string | undefined;
  private wanted = 0;

  private constructor(
    private readonly observer: Observer,
    readonly arm: Arm,
    options: ApplicationOptions,
  ) {
    this.lab = observer.lab;
    this.shape = { kind: 'Deployment', name: 'app', nodes: [], ...options };
    this.name = this.shape.name;
    this.namespace = options.namespace;
    this.reference = `${this.namespace}/${this.name}`;
    this.nodes = this.shape.nodes;
    observer.on(this.namespace, () => (this.leastServing = Math.min(this.leastServing, this.serving().length)));
  }

  /** It has its Services and no workload yet, so that every pod can be created under the guard. */
  static async create(observer: Observer, arm: Arm, options: ApplicationOptions): Promise<Application> {
    const application = new Application(observer, arm, options);
    const { api } = observer.lab;
    const { namespace, budget } = options;
    await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    await until(`the ServiceAccount of ${namespace}`, () => api.get('ServiceAccount', `${namespace}/default`));
    await api.apply(...servicesOf(application.shape, arm === 'guarded'));
    if (budget) await application.setBudget(budget);
    return application;
  }

  /** Waits for the guard, in the guarded arm, and then for its pods. */
  async start(replicas: number): Promise<this> {
    if (this.arm === 'guarded') await untilSleepsAdded([this.lab.api], this.namespace, this.name);
    return this.deploy(replicas);
  }

  /** Resolves when it is whole. A DaemonSet has a pod on each of its Nodes, whatever is asked. */
  async deploy(replicas: number): Promise<this> {
    this.wanted = this.shape.kind === 'DaemonSet' ? this.nodes.length : replicas;
    await this.lab.api.create(workloadOf(this.shape, replicas));
    await this.untilWhole(60_000 + 200 * replicas);
    this.leastServing = this.wanted;
    return this;
  }

  get replicas(): number {
    return this.wanted;
  }

  async setBudget(budget: object): Promise<void> {
    const { name, namespace, observer } = this;
    const spec = { selector: { matchLabels: { app: name } }, ...budget };
    await this.lab.api.apply({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name, namespace },
      spec,
    });
    const { metadata } = (await this.lab.api.get('PodDisruptionBudget', this.reference)) ?? {};
    const generation = (): number => observer.budgets.get(metadata?.uid ?? '')?.metadata?.generation ?? 0;
    await until(`the budget of ${this.reference}`, () => generation() >= (metadata?.generation ?? 1));
  }

  async scale(replicas: number): Promise<void> {
    if (this.shape.kind === 'DaemonSet') return;
    this.wanted = replicas;
    await this.change({ [this.shape.kind === 'Job' ? 'parallelism' : 'replicas']: replicas });
  }

  /** As `kubectl rollout restart` does, but with a mark that differs twice in one second. A Job's template is fixed. */
  async restart(annotations: Record<string, string> = {}): Promise<void> {
    if (this.shape.kind === 'Job') return;
    this.version = String(++this.versions);
    await this.change({ template: { metadata: { annotations: { ...annotations, [VERSION]: this.version } } } });
  }

  /** Does nothing if there is no earlier revision. */
  async undo(): Promise<void> {
    const { kind } = this.shape;
    if (kind === 'Job') return;
    const result = await this.lab.kubectl(['-n', this.namespace, 'rollout', 'undo', `${kind}/${this.name}`]);
    if (!/no rollout history|no last revision/.test(result.stderr)) outputOf(result);
    const workload = await this.lab.api.get<{ spec: { template: V1Pod } }>(kind, this.reference);
    this.version = versionOf(workload?.spec.template);
  }

  get budget(): V1PodDisruptionBudget | undefined {
    return this.within(this.observer.budgets).find(({ metadata }) => metadata?.name === this.name);
  }

  /** Including those that are terminating or have lost their labels. */
  pods(): V1Pod[] {
    return this.within(this.observer.pods).filter((pod) => pod.spec?.containers[0]?.name === this.name);
  }

  serving(): V1Pod[] {
    return this.pods().filter(
      (pod) =>
        !pod.metadata?.deletionTimestamp && pod.metadata?.labels?.app === this.name && hasCondition(pod, 'Ready'),
    );
  }

  /** How many versions have a running pod, terminating or not. */
  versionsRunning(): number {
    const running = this.pods().filter(({ status }) => status?.phase === 'Running');
    return new Set(running.map(versionOf)).size;
  }

  /**
   * The Nodes that have a working pod which no Service can use. Under a Local policy kube-proxy would use it, even while
   * it terminates, and so it drops that Node's traffic for nothing.
   */
  strandedNodes(): string[] {
    const working = this.pods().filter((pod) => hasCondition(pod, 'Ready'));
    const isSelected = (pod: V1Pod): boolean => pod.metadata?.labels?.app === this.name;
    return this.nodes.filter((node) => {
      const there = working.filter(({ spec }) => spec?.nodeName === node);
      return there.length > 0 && !there.some(isSelected);
    });
  }

  /** The UIDs of the pods that its protected Service routes to. */
  routed(): (string | undefined)[] {
    return this.within(this.observer.slices)
      .filter(({ metadata }) => metadata?.labels?.['kubernetes.io/service-name'] === this.name)
      .flatMap((slice) => slice.endpoints ?? [])
      .filter((endpoint) => endpoint.conditions?.ready)
      .map((endpoint) => endpoint.targetRef?.uid);
  }

  /** Whether the Service routes to the wanted number of pods of the wanted version. */
  isRestored(): boolean {
    const serving = this.serving();
    if (serving.length !== this.wanted) return false;
    const routed = new Set(this.routed());
    return serving.every((pod) => versionOf(pod) === this.version && routed.has(pod.metadata?.uid));
  }

  /** Restored, with no other pod and no trace of the guard's work. */
  isWhole(): boolean {
    return this.isRestored() && this.pods().length === this.serving().length && this.leftovers().length === 0;
  }

  leftovers(): string[] {
    const owner = this.shape.kind === 'Deployment' ? 'ReplicaSet' : this.shape.kind;
    return this.pods().flatMap((pod) => {
      const { name, annotations, ownerReferences } = pod.metadata ?? {};
      const traces = {
        hold: annotations?.[HOLD] !== undefined,
        orphan: ownerReferences?.find(({ controller }) => controller)?.kind !== owner,
      };
      return Object.entries(traces).flatMap(([trace, found]) => (found ? [`${name}: ${trace}`] : []));
    });
  }

  async untilWhole(timeoutMs: number = 60_000): Promise<void> {
    await until(`${this.reference} to be whole`, () => this.isWhole(), timeoutMs).catch((error: Error) => {
      throw new Error(`${error.message}\n${this.describe()}`);
    });
  }

  describe(): string {
    const serving = this.serving();
    const lines = this.pods().map((pod) => {
      const { name, deletionTimestamp, annotations } = pod.metadata ?? {};
      const state = deletionTimestamp ? 'terminating' : serving.includes(pod) ? 'serving' : 'not serving';
      return `${name} on ${pod.spec?.nodeName}: ${state} ${annotations?.[HOLD] ?? ''}`;
    });
    return [`${this.reference} wants ${this.wanted}`, ...lines, ...this.leftovers()].join('\n');
  }

  private async change(spec: object): Promise<void> {
    await this.lab.api.patch(this.shape.kind, this.reference, { spec });
  }

  private within<T extends KubernetesObject>(objects: ReadonlyMap<string, T>): T[] {
    return [...objects.values()].filter(({ metadata }) => metadata?.namespace === this.namespace);
  }
}

/** Two more workers, for one copy alone, so that draining them disturbs no other. */
export async function addNodePair(lab: Lab, prefix: string): Promise<[string, string]> {
  const names: [string, string] = [`${prefix}-a`, `${prefix}-b`];
  await Promise.all(names.map((name) => lab.addNode(name)));
  return names;
}

export async function cordon(lab: Lab, node: string, unschedulable: boolean = true): Promise<void> {
  await lab.api.patch('Node', node, { spec: { unschedulable } });
}

function versionOf(pod: V1Pod | undefined): string | undefined {
  return pod?.metadata?.annotations?.[VERSION];
}
