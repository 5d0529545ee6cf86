import type { V1Secret } from '@kubernetes/client-node';
import { rmSync, writeFileSync } from 'node:fs';
import { outputOf } from '../../process.ts';
import { sleep, until } from '../../wait.ts';
import { Admin } from '../admin.ts';
import { Guard } from '../guard.ts';
import { Host } from '../host.ts';
import { type HostName, INSIDE, type Release } from '../layout.ts';
import { adaptCorefile } from '../set-up.ts';
import { installClusterApi } from './components.ts';
import { destroyMachine } from './machine-host.ts';
import { type Management, runningHosts } from './management.ts';
import {
  type ClusterOptions,
  clusterObjects,
  CONTROL_PLANE_LABEL,
  KINDS,
  type Machine,
  NAME,
  NAMESPACE,
  REFERENCE,
} from './objects.ts';

interface ControlPlane {
  metadata: { generation: number };
  spec: { replicas: number };
  status?: { observedGeneration?: number; upToDateReplicas?: number; readyReplicas?: number };
}

const SETTLE_MS = 20 * 60_000;

/** A cluster that Cluster API has made, seen as its administrator. */
export class Workload extends Admin {
  /** Its own guard, which is not installed unless a test does that. */
  readonly guard = new Guard(this, () => this.hosts());

  /** `manager` is the cluster that holds its Machines. */
  constructor(public manager: Admin) {
    super(INSIDE.kubeconfig);
  }

  /** Resolves once every Machine is ready. */
  static async create(management: Management, options: ClusterOptions): Promise<Workload> {
    await until(
      'the Cluster to be admitted',
      () => management.api.apply(...clusterObjects(options)).then(() => true),
      90_000,
    );
    const secret = await until(
      'its kubeconfig',
      () => management.api.get<V1Secret>('Secret', `${REFERENCE}-kubeconfig`),
      90_000,
    );
    writeFileSync(INSIDE.kubeconfig, atob(secret.data?.value ?? ''));
    const workload = new Workload(management);
    await until('CoreDNS to be configured', () => adaptCorefile(workload.api).then(() => true), 300_000);
    await workload.untilSettled();
    await until('the worker', () => workload.api.get('Node', workload.worker.name), 300_000);
    return workload;
  }

  hosts(): Host[] {
    return runningHosts().filter(({ name }) => name !== 'management');
  }

  get worker(): Host {
    const worker = this.hosts().find((host) => !host.isControlPlane);
    if (!worker) throw new Error('The worker has not started.');
    return worker;
  }

  /** Those of the control plane, oldest first. */
  async machines(): Promise<Machine[]> {
    const selection = { namespace: NAMESPACE, labelSelector: CONTROL_PLANE_LABEL };
    const machines = await this.manager.api.list<Machine>(KINDS.machine, selection);
    return machines.sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  }

  hostOf(machine: Machine): Host {
    return new Host(machine.status?.nodeRef?.name as HostName);
  }

  /** Changes the KubeadmControlPlane's spec with kubectl, and resolves with the warnings that it printed. */
  async change(spec: object): Promise<string> {
    const patch = ['patch', 'kubeadmcontrolplane', NAME, '--type=merge', `--patch=${JSON.stringify({ spec })}`];
    const admitted = async (): Promise<{ warnings: string }> => {
      const result = await this.manager.kubectl(patch);
      outputOf(result);
      return { warnings: result.stderr };
    };
    return (await until('the change to be admitted', admitted, 60_000)).warnings;
  }

  upgrade(version: Release): Promise<string> {
    return this.change({ version });
  }

  /** Has every Machine replaced. */
  rollOut(): Promise<string> {
    return this.change({ rollout: { after: new Date().toISOString().replace(/\.\d+/, '') } });
  }

  /** Waits until there are as many Machines as asked for, all ready and up to date, and none of those in `gone`. */
  async untilSettled(gone: readonly Machine[] = []): Promise<void> {
    const isSettled = async (): Promise<boolean> => {
      await sleep(1000);
      const kcp = await this.manager.api.get<ControlPlane>(KINDS.controlPlane, REFERENCE);
      const machines = await this.machines();
      if (!kcp || kcp.status?.observedGeneration !== kcp.metadata.generation) return false;
      const isLeaving = ({ metadata }: Machine): boolean =>
        metadata.deletionTimestamp !== undefined || gone.some((old) => old.metadata.name === metadata.name);
      const counts = [machines.length, kcp.status.upToDateReplicas, kcp.status.readyReplicas];
      return !machines.some(isLeaving) && counts.every((count) => count === kcp.spec.replicas);
    };
    await until('the control plane to settle', isSettled, SETTLE_MS);
  }

  /** Makes it manage its own Machines, with the controllers and the guard's defaults on its control-plane hosts. */
  async moveIn(): Promise<void> {
    await this.must(['taint', 'node', this.worker.name, 'lab.example/client:NoSchedule']);
    await Promise.all([installClusterApi(this), this.guard.install()]);
    const options = { env: { CLUSTERCTL_DISABLE_VERSIONCHECK: 'true' }, timeoutMs: 300_000 };
    outputOf(await this.manager.run('clusterctl', ['move', `--to-kubeconfig=${this.kubeconfig}`], options));
    this.manager = this;
    await this.untilSettled();
  }

  /** Deletes the Cluster with kubectl, and waits until it has gone. A self-hosted one can only be switched off. */
  async delete(): Promise<void> {
    if (this.manager === this) await Promise.all(this.hosts().map(destroyMachine));
    else await this.manager.must(['delete', 'cluster', NAME, '--timeout=300s'], { timeoutMs: 310_000 });
    for (const file of [this.kubeconfig, `${this.kubeconfig}.values`]) rmSync(file, { force: true });
  }
}
