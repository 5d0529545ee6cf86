import type { Api, Manifest } from '../api.ts';
import { follow } from '../follow.ts';
import type { Host } from '../host.ts';
import { timestamp } from '../kubelet/status.ts';
import type { Lab } from '../lab.ts';
import { base64 } from '../pki.ts';
import { referenceTo, resourcePath } from '../resources.ts';
import { sleep, until } from '../wait.ts';
import type { ClusterApiOptions, ControllerContext } from './context.ts';
import { ControlPlaneController } from './control-plane-controller.ts';
import { Loop, type Result } from './loop.ts';
import { MachineController } from './machine-controller.ts';
import {
  type ApiVersion,
  CLUSTER_LABEL,
  type Condition,
  CONTROL_PLANE_GROUP,
  CORE_GROUP,
  definitions,
  findCondition,
  KCP_HOOK,
  type KubeadmControlPlane,
  type Machine,
  MACHINE_FINALIZER,
  reference,
  type Resource,
} from './objects.ts';

export interface Step {
  at: number;
  machine: string;
  what: string;
}

const INFRASTRUCTURE_GROUP = 'infrastructure.cluster.x-k8s.io';

/** Describes a lab as Cluster API would, with a Machine named after each host, and starts the stand-in controllers. */
export async function installClusterApi(workload: Lab, options: ClusterApiOptions = {}): Promise<ClusterApi> {
  const clusterApi = new ClusterApi(workload, options);
  await clusterApi.createObjects();
  if (options.controllers ?? true) clusterApi.startControllers();
  return clusterApi;
}

export class ClusterApi implements ControllerContext {
  /** The management cluster's administrator. */
  readonly api: Api;
  readonly apiVersion: ApiVersion;
  readonly name: string;
  readonly namespace: string;
  /** "NAMESPACE/NAME" of the Cluster and the KubeadmControlPlane. */
  readonly reference: string;
  /** As Api takes them. */
  readonly kinds: { cluster: string; machine: string; controlPlane: string };
  readonly timeScale: number;
  /** What the controllers did, and what they had to wait for. */
  readonly steps: Step[] = [];
  onStep: ((step: Step) => void) | undefined;
  private readonly kubernetesVersion: string;
  private readonly controlPlaneController = new ControlPlaneController(this);
  private controlPlaneUid = '';

  constructor(
    readonly workload: Lab,
    readonly options: ClusterApiOptions,
  ) {
    this.api = (options.management ?? workload).api;
    this.apiVersion = options.apiVersion ?? 'v1beta2';
    this.name = options.name ?? 'prod';
    this.namespace = options.namespace ?? 'default';
    this.reference = `${this.namespace}/${this.name}`;
    this.kubernetesVersion = options.kubernetesVersion ?? workload.version;
    this.timeScale = options.timeScale ?? 1;
    this.kinds = {
      cluster: `${CORE_GROUP}/${this.apiVersion}/Cluster`,
      machine: `${CORE_GROUP}/${this.apiVersion}/Machine`,
      controlPlane: `${CONTROL_PLANE_GROUP}/${this.apiVersion}/KubeadmControlPlane`,
    };
  }

  async createObjects(): Promise<void> {
    const { api, workload } = this;
    await api.apply(...definitions(this.apiVersion));
    await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: this.namespace } });
    for (const kind of Object.values(this.kinds)) await until(`${kind} to be served`, () => api.list(kind), 60_000);
    await api.apply(...this.secrets());

    const cluster = await api.create<Resource>(this.cluster());
    await api.patch(
      this.kinds.cluster,
      this.reference,
      { status: { phase: 'Provisioned' } },
      { subresource: 'status' },
    );
    const kcp = await api.create<Resource>(this.controlPlane(cluster));
    this.controlPlaneUid = kcp.metadata.uid;
    for (const host of workload.hosts) {
      await this.createMachine(host.name, this.kubernetesVersion);
      await this.attach(host);
    }
    // A guard that is running may be putting its hook on the Machines.
    await until('the first conditions', async () => {
      const current = await api.get<KubeadmControlPlane>(this.kinds.controlPlane, this.reference);
      return current && this.controlPlaneController.reportHealth(current, await this.machines());
    });
  }

  /** They run until the workload lab stops. */
  startControllers(): void {
    const { site } = this.workload;
    const start = (reconcile: () => Promise<Result>): Loop => {
      const loop = new Loop(reconcile, this.timeScale, (error) => site.note('cluster-api', error));
      site.onStop(() => loop.stop());
      return loop;
    };
    const machineController = new MachineController(this);
    const controlPlane = start(() => this.controlPlaneController.reconcile());
    const machines = new Map<string, Loop>();
    this.watch(this.kinds.cluster, () => [controlPlane, ...machines.values()]);
    this.watch(this.kinds.controlPlane, () => [controlPlane]);
    this.watch(this.kinds.machine, (name) => {
      const machine = machines.get(name) ?? start(() => machineController.reconcile(name));
      machines.set(name, machine);
      return [controlPlane, machine];
    });
  }

  /** Oldest first. */
  async machines(): Promise<Machine[]> {
    const labelSelector = `${CLUSTER_LABEL}=${this.name}`;
    const machines = await this.api.list<Machine>(this.kinds.machine, { namespace: this.namespace, labelSelector });
    return machines.sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  }

  machine(name: string): Promise<Machine | undefined> {
    return this.api.get<Machine>(this.kinds.machine, `${this.namespace}/${name}`);
  }

  /** Asks for every Machine to be replaced. Rejects if that is refused. */
  async startRollout(): Promise<void> {
    // Timestamps have whole seconds, and only a Machine from before this one is out of date.
    // KCP sets no timer for a time that is still to come.
    await sleep(1000 - (Date.now() % 1000) + 5);
    const after = timestamp();
    const spec = this.apiVersion === 'v1beta2' ? { rollout: { after } } : { rolloutAfter: after };
    await this.api.patch(this.kinds.controlPlane, this.reference, { spec });
  }

  /** Waits until there are as many Machines as asked for, all up to date and healthy. */
  async untilSettled(timeoutMs: number = 150_000): Promise<void> {
    const settled = async (): Promise<boolean> => {
      if (await this.controlPlaneController.settled()) return true;
      throw new Error(`the last step was ${JSON.stringify(this.steps.at(-1))}`);
    };
    await until('the control plane to settle', settled, timeoutMs);
  }

  /** The management cluster's API, as one of Cluster API's controllers. */
  as(namespace: string, serviceAccount: string): Api {
    return this.api.as(`system:serviceaccount:${namespace}:${serviceAccount}`, ['system:masters']);
  }

  /** Notes a step, unless it is one of that Machine's latest. */
  record(machine: string, what: string): void {
    const latest = this.steps.filter((step) => step.machine === machine).slice(-2);
    if (latest.some((step) => step.what === what)) return;
    const step = { at: Date.now(), machine, what };
    this.steps.push(step);
    this.workload.site.note(`machine ${machine}`, what);
    this.onStep?.(step);
  }

  /** Rejects if the object has changed since it was read. */
  async setConditions(kind: string, resource: Resource, wanted: Condition[]): Promise<void> {
    const changed = wanted.filter(({ type, status, reason, message }) => {
      const old = findCondition(resource, type);
      return old?.status !== status || old.reason !== reason || old.message !== message;
    });
    if (changed.length === 0) return;
    const kept = resource.status?.conditions?.filter(({ type }) => !changed.some((other) => other.type === type)) ?? [];
    const conditions = [...kept, ...changed.map((condition) => ({ ...condition, lastTransitionTime: timestamp() }))];
    const patch = { metadata: { resourceVersion: resource.metadata.resourceVersion }, status: { conditions } };
    await this.api.patch(kind, referenceTo(resource), patch, { subresource: 'status' });
  }

  async createMachine(name: string, version: string): Promise<void> {
    const { apiVersion } = this;
    const owner = { name: this.name, uid: this.controlPlaneUid, controller: true };
    await this.api.apply({
      apiVersion: `${CORE_GROUP}/${apiVersion}`,
      kind: 'Machine',
      metadata: {
        ...this.metadata(name),
        labels: {
          [CLUSTER_LABEL]: this.name,
          'cluster.x-k8s.io/control-plane': '',
          'cluster.x-k8s.io/control-plane-name': this.name,
        },
        annotations: { [KCP_HOOK]: '' },
        finalizers: [MACHINE_FINALIZER],
        ownerReferences: [
          { apiVersion: `${CONTROL_PLANE_GROUP}/${apiVersion}`, kind: 'KubeadmControlPlane', ...owner },
        ],
      },
      spec: {
        clusterName: this.name,
        version,
        providerID: `lab://${name}`,
        infrastructureRef: reference(apiVersion, INFRASTRUCTURE_GROUP, 'LabMachine', name),
      },
    });
  }

  /** Ties a Machine to the host of its name, once that has joined. */
  async attach({ name, address }: Host): Promise<void> {
    const status = { phase: 'Running', nodeRef: { name }, addresses: [{ type: 'InternalIP', address }] };
    await this.api.patch(this.kinds.machine, `${this.namespace}/${name}`, { status }, { subresource: 'status' });
  }

  /** Wakes the loops that an object concerns, whenever it changes. */
  private watch(kind: string, loopsFor: (name: string) => Loop[]): void {
    const { site } = this.workload;
    const seen = new Map<string, string | undefined>();
    follow(site, this.api, resourcePath(kind, this.namespace), ({ metadata }, deleted) => {
      const { name = '', resourceVersion } = metadata ?? {};
      if (site.signal.aborted || (!deleted && seen.get(name) === resourceVersion)) return;
      seen.set(name, resourceVersion);
      for (const loop of loopsFor(name)) loop.notify();
    });
  }

  private metadata(name: string): Manifest['metadata'] {
    return { name, namespace: this.namespace, labels: { [CLUSTER_LABEL]: this.name } };
  }

  private secrets(): Manifest[] {
    const { site, adminCredentials } = this.workload;
    const contents = {
      kubeconfig: { value: base64(site.kubeconfigText(adminCredentials)) },
      ca: { 'tls.crt': base64(site.ca.cert), 'tls.key': base64(site.ca.key) },
      etcd: { 'tls.crt': base64(site.etcdCa.cert), 'tls.key': base64(site.etcdCa.key) },
    };
    return Object.entries(contents).map(([suffix, data]) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: this.metadata(`${this.name}-${suffix}`),
      type: 'cluster.x-k8s.io/secret',
      data,
    }));
  }

  private cluster(): Manifest {
    return {
      apiVersion: `${CORE_GROUP}/${this.apiVersion}`,
      kind: 'Cluster',
      metadata: this.metadata(this.name),
      spec: {
        controlPlaneEndpoint: { host: this.workload.site.apiName, port: 6443 },
        controlPlaneRef: reference(this.apiVersion, CONTROL_PLANE_GROUP, 'KubeadmControlPlane', this.name),
      },
    };
  }

  private controlPlane(cluster: Resource): Manifest {
    const { apiVersion, name, workload } = this;
    const template = { infrastructureRef: reference(apiVersion, INFRASTRUCTURE_GROUP, 'LabMachineTemplate', name) };
    const owner = { apiVersion: `${CORE_GROUP}/${apiVersion}`, kind: 'Cluster', name, uid: cluster.metadata.uid };
    return {
      apiVersion: `${CONTROL_PLANE_GROUP}/${apiVersion}`,
      kind: 'KubeadmControlPlane',
      metadata: { ...this.metadata(name), ownerReferences: [{ ...owner, controller: true }] },
      spec: {
        replicas: workload.hosts.length,
        version: this.kubernetesVersion,
        machineTemplate: apiVersion === 'v1beta2' ? { spec: template } : template,
        kubeadmConfigSpec: { clusterConfiguration: { apiServer: { certSANs: [workload.site.apiName] } } },
      },
    };
  }
}
