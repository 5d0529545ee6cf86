import type { KubernetesObject, V1Deployment, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import type { BackendOptions } from '../backends.ts';
import { hasCondition } from '../kubelet/status.ts';
import type { Lab } from '../lab.ts';
import { outputOf } from '../process.ts';
import { resourcePath } from '../resources.ts';
import { until } from '../wait.ts';
import type { Observer } from './observer.ts';

export const ARMS = ['unguarded', 'guarded'] as const;
/** One side of a comparison: the Service is opted in or out, and all else is the same. */
export type Arm = (typeof ARMS)[number];

export interface ApplicationOptions extends Pick<BackendOptions, 'budget' | 'strategy'> {
  namespace: string;
  /** Default: "app". */
  name?: string;
  /** Nodes that its pods are confined to. Default: any. */
  nodes?: string[];
  /** The Service's own `settle`. */
  settle?: string;
}

const GATE = 'kube-interlock.dev/in-rotation';
const HOLD = 'kube-interlock.dev/hold';
const VERSION = 'version';

/** A Deployment of pods that do nothing, behind a Service. It is judged only by what the API server shows. */
export class Application {
  readonly name: string;
  readonly namespace: string;
  readonly reference: string;
  readonly nodes: string[];
  /** The fewest serving pods at any moment since it was last reset. */
  leastServing = Infinity;
  private readonly lab: Lab;
  private generation = 0;
  private versions = 0;

  private constructor(
    private readonly observer: Observer,
    readonly arm: Arm,
    { namespace, name = 'app', nodes = [] }: ApplicationOptions,
  ) {
    this.lab = observer.lab;
    this.name = name;
    this.namespace = namespace;
    this.reference = `${namespace}/${name}`;
    this.nodes = nodes;
    observer.on(namespace, () => (this.leastServing = Math.min(this.leastServing, this.serving().length)));
  }

  /** It starts with no pods, so that every pod it has was created under the guard. */
  static async create(observer: Observer, arm: Arm, options: ApplicationOptions): Promise<Application> {
    const application = new Application(observer, arm, options);
    const { name, namespace, nodes } = application;
    const { budget, strategy, settle } = options;
    const onItsNodes = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: nodes }] };
    const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onItsNodes] } };
    await observer.lab.deployService({
      name,
      namespace,
      replicas: 0,
      budget,
      strategy,
      serviceAnnotations: {
        'kube-interlock.dev/protect': String(arm === 'guarded'),
        ...(settle && { 'kube-interlock.dev/settle': settle }),
      },
      podSpec: { containers: [{ name, image: 'idle' }], affinity: nodes.length > 0 ? { nodeAffinity } : undefined },
    });
    return application;
  }

  /** Resolves when it is whole, and in the guarded arm when every pod has a gate. */
  async start(replicas: number): Promise<this> {
    if (this.arm === 'guarded') await until(`gates for ${this.reference}`, () => this.wouldBeGated());
    await this.scale(replicas);
    await this.untilWhole();
    if (this.arm === 'guarded' && !this.pods().every(hasGate)) throw new Error(`${this.reference} has ungated pods.`);
    this.leastServing = replicas;
    return this;
  }

  /** By a dry run of a pod such as its ReplicaSet would create. */
  async wouldBeGated(): Promise<boolean> {
    const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: this.name, uid: 'trial', controller: true };
    const body = {
      metadata: { name: 'trial', labels: { app: this.name }, ownerReferences: [owner] },
      spec: { containers: [{ name: this.name, image: 'idle' }] },
    };
    const path = `${resourcePath('Pod', this.namespace)}?dryRun=All`;
    const answer = await this.lab.api.request<V1Pod>('POST', path, { body });
    return answer.ok && hasGate(answer.body);
  }

  scale(replicas: number): Promise<void> {
    return this.change({ replicas });
  }

  /** As `kubectl rollout restart` does, but with a mark that differs twice in one second. */
  restart(): Promise<void> {
    return this.change({ template: { metadata: { annotations: { [VERSION]: String(++this.versions) } } } });
  }

  /** Does nothing if there is no earlier revision. */
  async undo(): Promise<void> {
    const result = await this.lab.kubectl(['-n', this.namespace, 'rollout', 'undo', `deployment/${this.name}`]);
    if (!/no rollout history|no last revision/.test(result.stderr)) outputOf(result);
    this.generation = (await this.lab.api.get('Deployment', this.reference))?.metadata?.generation ?? 0;
  }

  get deployment(): V1Deployment | undefined {
    return this.within(this.observer.deployments).find(({ metadata }) => metadata?.name === this.name);
  }

  get budget(): V1PodDisruptionBudget | undefined {
    return this.within(this.observer.budgets).find(({ metadata }) => metadata?.name === this.name);
  }

  /** Including those that are terminating or have lost their labels. */
  pods(): V1Pod[] {
    return this.within(this.observer.pods).filter((pod) => pod.spec?.containers[0]?.name === this.name);
  }

  /** A pod whose gate is off no longer counts, though its kubelet may not have noticed yet. */
  serving(): V1Pod[] {
    return this.pods().filter(
      (pod) =>
        !pod.metadata?.deletionTimestamp &&
        pod.metadata?.labels?.app === this.name &&
        hasCondition(pod, 'Ready') &&
        !isGatedOff(pod),
    );
  }

  /** Whether the Service routes to the wanted number of pods of the wanted version, and to no others. */
  isRestored(): boolean {
    const { metadata, spec } = this.deployment ?? {};
    if (!spec || (metadata?.generation ?? 0) < this.generation) return false;
    const routed = this.within(this.observer.slices)
      .flatMap((slice) => slice.endpoints ?? [])
      .filter((endpoint) => endpoint.conditions?.ready)
      .map((endpoint) => endpoint.targetRef?.uid);
    const serving = this.serving();
    const isWanted = (pod: V1Pod): boolean =>
      pod.metadata?.annotations?.[VERSION] === spec.template.metadata?.annotations?.[VERSION];
    return (
      serving.length === spec.replicas && serving.every((pod) => isWanted(pod) && routed.includes(pod.metadata?.uid))
    );
  }

  /** Restored, with no other pod and no trace of the guard's work. */
  isWhole(): boolean {
    return this.isRestored() && this.pods().length === this.serving().length && this.leftovers().length === 0;
  }

  leftovers(): string[] {
    return this.pods().flatMap((pod) => {
      const { name, annotations, ownerReferences } = pod.metadata ?? {};
      const traces = {
        hold: annotations?.[HOLD] !== undefined,
        orphan: ownerReferences?.find((owner) => owner.controller)?.kind !== 'ReplicaSet',
        'gate off': isGatedOff(pod),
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
    return [`${this.reference} wants ${this.deployment?.spec?.replicas}`, ...lines, ...this.leftovers()].join('\n');
  }

  private async change(spec: object): Promise<void> {
    const { metadata } = await this.lab.api.patch('Deployment', this.reference, { spec });
    this.generation = metadata?.generation ?? 0;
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

function hasGate(pod: V1Pod): boolean {
  return pod.spec?.readinessGates?.some(({ conditionType }) => conditionType === GATE) ?? false;
}

function isGatedOff(pod: V1Pod): boolean {
  return hasGate(pod) && !hasCondition(pod, GATE);
}
