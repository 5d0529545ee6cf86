import { type Api, ApiError } from '../api.ts';
import type { Host } from '../host.ts';
import { referenceTo } from '../resources.ts';
import type { ControllerContext } from './context.ts';
import { Health, healthCondition, MACHINE_CONDITIONS, MEMBER_CONDITION, POD_CONDITIONS } from './health.ts';
import { type Result, WAITS } from './loop.ts';
import { waitsForPreTerminateHooks } from './machine-controller.ts';
import {
  type Cluster,
  findCondition,
  hooksOf,
  isFrom131,
  KCP_HOOK,
  type KubeadmControlPlane,
  type Machine,
  PRE_TERMINATE_HOOK,
} from './objects.ts';

/** What one reconcile goes by. */
interface Scope {
  kcp: KubeadmControlPlane;
  machines: Machine[];
  health: Health;
}

const PREFLIGHT_FAILED = { requeueAfter: WAITS.preflight, deferFor: WAITS.afterPreflight };

/** The stand-in for KubeadmControlPlane's controller. Each reconcile takes at most one step. */
export class ControlPlaneController {
  constructor(private readonly capi: ControllerContext) {}

  async reconcile(): Promise<Result> {
    const { capi } = this;
    const [cluster, kcp, machines] = await Promise.all([
      capi.api.get<Cluster>(capi.kinds.cluster, capi.reference),
      this.controlPlane(),
      capi.machines(),
    ]);
    if (cluster?.spec.paused || kcp?.metadata.annotations?.['cluster.x-k8s.io/paused'] !== undefined) return undefined;
    if (!kcp || kcp.metadata.deletionTimestamp || cluster?.metadata.deletionTimestamp) {
      for (const machine of machines) await this.dropHook(machine);
      return { requeueAfter: WAITS.deletion };
    }
    const scope = { kcp, machines, health: await this.reportHealth(kcp, machines) };

    // While any Machine is deleting, KCP does not scale, and works on the first to be deleted only.
    const deletedAt = (machine: Machine): string => machine.metadata.deletionTimestamp ?? '';
    const [deleting] = machines.filter(deletedAt).sort((a, b) => deletedAt(a).localeCompare(deletedAt(b)));
    if (deleting) {
      await this.cleanUp(scope, deleting);
      return { requeueAfter: WAITS.deletion };
    }

    return this.scale(scope);
  }

  async settled(): Promise<boolean> {
    const { capi } = this;
    const [kcp, machines] = await Promise.all([this.controlPlane(), capi.machines()]);
    if (!kcp || machines.length !== kcp.spec.replicas || Date.now() < rolloutAfter(kcp)) return false;
    const isHealthy = (machine: Machine): boolean =>
      !machine.metadata.deletionTimestamp &&
      MACHINE_CONDITIONS.every((type) => findCondition(machine, type)?.status === 'True');
    return this.outdated(kcp, machines).length === 0 && machines.every(isHealthy);
  }

  /** Writes the conditions of the Machines and of the KubeadmControlPlane. */
  async reportHealth(kcp: KubeadmControlPlane, machines: Machine[]): Promise<Health> {
    const { capi } = this;
    const health = await Health.read(capi.workload, machines);
    for (const machine of machines) await capi.setConditions(capi.kinds.machine, machine, health.conditionsOf(machine));
    await capi.setConditions(capi.kinds.controlPlane, kcp, [
      healthCondition(
        'EtcdClusterHealthy',
        machines.every((one) => health.passes(one, [MEMBER_CONDITION])),
      ),
      healthCondition(
        'ControlPlaneComponentsHealthy',
        machines.every((one) => health.passes(one, POD_CONDITIONS)),
      ),
    ]);
    const current = machines.length - this.outdated(kcp, machines).length;
    const status = {
      replicas: machines.length,
      version: machines[0]?.spec.version,
      ...(capi.apiVersion === 'v1beta2'
        ? { initialization: { controlPlaneInitialized: true }, upToDateReplicas: current }
        : { initialized: true, updatedReplicas: current }),
    };
    if (JSON.stringify({ ...kcp.status, ...status }) !== JSON.stringify(kcp.status)) {
      await capi.api.patch(capi.kinds.controlPlane, capi.reference, { status }, { subresource: 'status' });
    }
    return health;
  }

  private get api(): Api {
    return this.capi.as('capi-kubeadm-control-plane-system', 'capi-kubeadm-control-plane-manager');
  }

  private controlPlane(): Promise<KubeadmControlPlane | undefined> {
    return this.capi.api.get<KubeadmControlPlane>(this.capi.kinds.controlPlane, this.capi.reference);
  }

  private hostOf(machine: Machine): Host | undefined {
    return this.capi.workload.hosts.find((host) => host.name === machine.status?.nodeRef?.name);
  }

  private outdated(kcp: KubeadmControlPlane, machines: Machine[]): Machine[] {
    const after = rolloutAfter(kcp);
    const predates = (machine: Machine): boolean =>
      after <= Date.now() && Date.parse(machine.metadata.creationTimestamp) < after;
    return machines.filter((machine) => machine.spec.version !== kcp.spec.version || predates(machine));
  }

  private async scale(scope: Scope): Promise<Result> {
    const { capi } = this;
    const { kcp, machines, health } = scope;
    const [outdated] = this.outdated(kcp, machines);
    const { replicas, rollout, rolloutStrategy, version } = kcp.spec;
    const surge = Number((rollout?.strategy ?? rolloutStrategy)?.rollingUpdate?.maxSurge ?? 1);
    const grow = machines.length < replicas + (outdated ? surge : 0);
    const leaving = grow ? undefined : (outdated ?? (machines.length > replicas ? machines[0] : undefined));
    const blocker = machines.find((machine) => machine !== leaving && !health.passes(machine));
    if (!grow && !leaving) return blocker && { requeueAfter: WAITS.unhealthyComponents };

    if (blocker) {
      capi.record(blocker.metadata.name, 'waiting: preflight holds the rollout until it is healthy');
      return PREFLIGHT_FAILED;
    }
    if (leaving) {
      await this.delete(scope, leaving);
    } else {
      const taken = [...capi.workload.hosts, ...machines.map(({ metadata }) => metadata)].map(({ name }) => name);
      const name = `cp-${new Set(taken).size + 1}`;
      await capi.createMachine(name, version);
      capi.record(name, 'created');
    }
    return undefined;
  }

  private async delete(scope: Scope, machine: Machine): Promise<void> {
    await this.moveLeadershipFrom(scope, machine);
    const answer = await this.api.delete(this.capi.kinds.machine, referenceTo(machine));
    this.capi.record(machine.metadata.name, answer.ok ? 'deleting' : `deletion refused: ${answer.message}`);
    if (!answer.ok) throw new ApiError(`delete ${machine.metadata.name}`, answer);
  }

  /** KCP's own pre-terminate hook, which removes the member. */
  private async cleanUp(scope: Scope, machine: Machine): Promise<void> {
    const { kcp, machines, health } = scope;
    const record = (what: string): void => this.capi.record(machine.metadata.name, what);
    const hooks = hooksOf(machine, PRE_TERMINATE_HOOK);
    if (!hooks.includes(KCP_HOOK) || !waitsForPreTerminateHooks(machine)) return;
    if (hooks.length > 1 && isFrom131(kcp.spec.version)) return record('waiting for other pre-terminate hooks');

    const host = this.hostOf(machine);
    if (host && machines.length > 1) {
      if (!health.survivesWithout(machine)) {
        return record('KCP keeps the member: the others would not be healthy without it');
      }
      await this.moveLeadershipFrom(scope, machine);
      await this.capi.workload.controlPlane.removeMember(host);
      record('member removed');
    }
    await this.dropHook(machine);
  }

  /** KCP hands leadership to the newest Machine, and reaches the leader only through the leader's kubelet. */
  private async moveLeadershipFrom({ machines, health }: Scope, machine: Machine): Promise<void> {
    const { controlPlane, kubelets } = this.capi.workload;
    const host = this.hostOf(machine);
    const newest = machines.findLast((other) => other !== machine && health.passes(other));
    const successor = newest && this.hostOf(newest);
    if (!host || !successor || (await controlPlane.leader()) !== host) return;
    if (!kubelets.get(host.name)?.connected) {
      this.capi.record(host.name, 'leads etcd, and KCP cannot reach it through its kubelet');
      throw new Error(`The leader, ${host.name}, cannot be reached.`);
    }
    await controlPlane.moveLeader(successor);
    this.capi.record(host.name, `leadership moved to ${successor.name}`);
  }

  private async dropHook(machine: Machine): Promise<void> {
    if (hooksOf(machine, KCP_HOOK).length === 0) return;
    await this.api.patch(this.capi.kinds.machine, referenceTo(machine), {
      metadata: { annotations: { [KCP_HOOK]: null } },
    });
  }
}

/** NaN if unset, which no time is before or after. */
function rolloutAfter({ spec }: KubeadmControlPlane): number {
  return Date.parse(spec.rollout?.after ?? spec.rolloutAfter ?? '');
}
