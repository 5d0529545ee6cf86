import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { ApiError } from '../api.ts';
import { objectPath, referenceTo } from '../resources.ts';
import { sleep } from '../wait.ts';
import type { ControllerContext } from './context.ts';
import { isUnreachable } from './health.ts';
import { type Result, WAITS } from './loop.ts';
import {
  type Cluster,
  type Condition,
  findCondition,
  hooksOf,
  KCP_HOOK,
  type Machine,
  MACHINE_FINALIZER,
  PRE_DRAIN_HOOK,
  PRE_TERMINATE_HOOK,
} from './objects.ts';

/** Each stage of a deletion: its reason in v1beta2, and the condition that v1beta1 sets to False, with its reason. */
const STAGES = {
  WaitingForPreDrainHook: ['PreDrainDeleteHookSucceeded', 'WaitingExternalHook'],
  DrainingNode: ['DrainingSucceeded', 'Draining'],
  WaitingForPreTerminateHook: ['PreTerminateDeleteHookSucceeded', 'WaitingExternalHook'],
  WaitingForInfrastructureDeletion: ['InfrastructureReady', 'Deleting'],
} as const;
type Stage = keyof typeof STAGES;

// Limits on real work, which no time scale shortens.
const DRAIN_PASS_LIMIT_MS = 10_000;
const NODE_DELETION_LIMIT_MS = 10_000;

export function waitsForPreTerminateHooks(machine: Machine): boolean {
  return (
    findCondition(machine, 'Deleting')?.reason === 'WaitingForPreTerminateHook' ||
    findCondition(machine, 'PreTerminateDeleteHookSucceeded')?.status === 'False'
  );
}

/** The stand-in for the Machine controller and an infrastructure provider. Every reconcile starts from the top. */
export class MachineController {
  constructor(private readonly capi: ControllerContext) {}

  async reconcile(name: string): Promise<Result> {
    const { capi } = this;
    const machines = await capi.machines();
    const machine = machines.find(({ metadata }) => metadata.name === name);
    const deleting = machine?.metadata.deletionTimestamp && machine.metadata.finalizers?.includes(MACHINE_FINALIZER);
    if (!machine || (!deleting && machine.status?.nodeRef)) return undefined;
    const cluster = await capi.api.get<Cluster>(capi.kinds.cluster, capi.reference);
    if (cluster?.spec.paused) return undefined;
    if (!deleting) return this.provision(name);
    // The Node is left alone when the cluster, or its last host, is going.
    const othersStay = machines.some(({ metadata }) => !metadata.deletionTimestamp);
    return this.delete(machine, !!cluster && !cluster.metadata.deletionTimestamp && othersStay);
  }

  private async provision(name: string): Promise<undefined> {
    const { capi } = this;
    await capi.attach(capi.workload.hosts.find((host) => host.name === name) ?? (await capi.workload.addHost()));
    capi.record(name, 'joined');
  }

  private async delete(machine: Machine, nodeMatters: boolean): Promise<Result> {
    const { capi } = this;
    const { name } = machine.metadata;
    if (nodeMatters && hooksOf(machine, PRE_DRAIN_HOOK).length > 0)
      return this.report(machine, 'WaitingForPreDrainHook');
    // Once KCP has removed the member, the kubelet can no longer finish an eviction.
    if (nodeMatters && hooksOf(machine, KCP_HOOK).length > 0 && !(await this.drain(name))) {
      // A conflict must not bring the next pass forward.
      await this.report(machine, 'DrainingNode').catch((error: unknown) => capi.workload.site.note(name, error));
      return { requeueAfter: WAITS.drainPass, deferFor: WAITS.drainPass };
    }
    if (hooksOf(machine, PRE_TERMINATE_HOOK).length > 0) return this.report(machine, 'WaitingForPreTerminateHook');

    const host = capi.workload.hosts.find((candidate) => candidate.name === name);
    if (host?.poweredOn) {
      await this.report(machine, 'WaitingForInfrastructureDeletion');
      await sleep(capi.options.shutdownMs ?? 0);
      await host.powerOff();
      capi.record(name, 'host stopped');
    }
    if (nodeMatters) await this.deleteNode(name);
    const finalizers = machine.metadata.finalizers?.filter((finalizer) => finalizer !== MACHINE_FINALIZER);
    const api = capi.as('capi-system', 'capi-manager');
    await api.patch(capi.kinds.machine, referenceTo(machine), { metadata: { finalizers } });
    capi.record(name, 'gone');
    return undefined;
  }

  /** One pass: cordon, and evict what is left, one pod at a time. True if nothing was. */
  private async drain(name: string): Promise<boolean> {
    const { api } = this.capi.workload;
    const node = await api.get<V1Node>('Node', name);
    if (!node) return true;
    if (!node.spec?.unschedulable) {
      const answer = await api.tryPatch('Node', name, { spec: { unschedulable: true } });
      this.capi.record(name, answer.ok ? 'cordoned' : `cordon refused: ${answer.message}`);
      if (!answer.ok) throw new ApiError(`cordon ${name}`, answer);
    }
    // The API server lists by namespace and name, which is the order of eviction.
    const pods = (await api.list<V1Pod>('Pod', { fieldSelector: `spec.nodeName=${name}` })).filter(
      (pod) => isDrained(pod) && !(isUnreachable(node) && pod.metadata?.deletionTimestamp),
    );
    // The deadline also cancels the request that is in flight.
    const signal = AbortSignal.timeout(DRAIN_PASS_LIMIT_MS);
    const deleteOptions = isUnreachable(node) ? { gracePeriodSeconds: 1 } : {};
    for (const pod of pods.filter(({ metadata }) => !metadata?.deletionTimestamp)) {
      const metadata = { namespace: pod.metadata?.namespace, name: pod.metadata?.name };
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions };
      const path = `${objectPath('Pod', referenceTo(pod))}/eviction`;
      const answer = await api.request('POST', path, { body, signal }).catch(() => undefined);
      this.capi.record(name, `${answer?.ok ? 'evicted' : 'could not yet evict'} ${referenceTo(pod)}`);
      if (signal.aborted) break;
    }
    return pods.length === 0;
  }

  /** Gives up in the end, and leaves the Node behind. */
  private async deleteNode(name: string): Promise<void> {
    const { capi } = this;
    for (const deadline = Date.now() + NODE_DELETION_LIMIT_MS; Date.now() < deadline;) {
      const answer = await capi.workload.api.delete('Node', name);
      if (answer.ok || answer.status === 404) return;
      capi.record(name, `Node deletion refused: ${answer.message}`);
      await sleep(WAITS.nodeDeletion * capi.timeScale);
    }
  }

  private async report(machine: Machine, stage: Stage): Promise<undefined> {
    const stages = Object.keys(STAGES) as Stage[];
    const older = stages.slice(0, stages.indexOf(stage) + 1).map((each): Condition => {
      const [type, reason] = STAGES[each];
      return each === stage ? { type, status: 'False', reason } : { type, status: 'True', reason: 'Succeeded' };
    });
    const newer: Condition[] = [{ type: 'Deleting', status: 'True', reason: stage }];
    await this.capi.setConditions(this.capi.kinds.machine, machine, this.capi.apiVersion === 'v1beta2' ? newer : older);
  }
}

function isDrained({ metadata }: V1Pod): boolean {
  return !(
    metadata?.annotations?.['kubernetes.io/config.mirror'] ||
    metadata?.ownerReferences?.some((owner) => owner.kind === 'DaemonSet') ||
    metadata?.labels?.['cluster.x-k8s.io/drain'] === 'skip'
  );
}
