// What KCP knows of a control plane's health. It goes by Nodes, mirror pods and etcd's lists, and probes no server.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { readFileSync } from 'node:fs';
import { Api, ApiError } from '../api.ts';
import { hasCondition } from '../kubelet/status.ts';
import type { Lab } from '../lab.ts';
import type { Condition, Machine } from './objects.ts';

export const POD_CONDITIONS = [
  'APIServerPodHealthy',
  'ControllerManagerPodHealthy',
  'SchedulerPodHealthy',
  'EtcdPodHealthy',
] as const;
export const MEMBER_CONDITION = 'EtcdMemberHealthy';
export const MACHINE_CONDITIONS = [...POD_CONDITIONS, MEMBER_CONDITION] as const;
type Check = (typeof MACHINE_CONDITIONS)[number];

interface EtcdMember {
  ID: string;
  /** Unset until it has started. */
  name?: string;
  isLearner?: boolean;
}

interface Etcd {
  members: EtcdMember[];
  alarms: { memberID: string }[];
}

const ETCD_TIMEOUT_MS = 15_000;

export class Health {
  private constructor(
    private readonly lab: Lab,
    private readonly machines: Machine[],
    private readonly nodes: V1Node[],
    private readonly pods: V1Pod[],
    private readonly etcd: Etcd | undefined,
  ) {}

  static async read(lab: Lab, machines: Machine[]): Promise<Health> {
    const [nodes, pods, etcd] = await Promise.all([
      lab.api.list<V1Node>('Node'),
      lab.api.list<V1Pod>('Pod', { namespace: 'kube-system', labelSelector: 'tier=control-plane' }),
      readEtcd(lab, machines).catch((error: unknown) => void lab.site.note('cluster-api', error)),
    ]);
    return new Health(lab, machines, nodes, pods, etcd);
  }

  conditionsOf(machine: Machine): Condition[] {
    const deleting = machine.metadata.deletionTimestamp !== undefined;
    return MACHINE_CONDITIONS.map((type) =>
      deleting ? { type, status: 'False', reason: 'Deleting' } : healthCondition(type, this.check(machine, type)),
    );
  }

  passes(machine: Machine, checks: readonly Check[] = MACHINE_CONDITIONS): boolean {
    return !machine.metadata.deletionTimestamp && checks.every((type) => this.check(machine, type));
  }

  /** Whether one host would still have all its pods, and etcd a quorum, without this Machine. */
  survivesWithout(leaving: Machine): boolean {
    const others = this.machines.filter((machine) => machine !== leaving);
    if (!this.etcd || !others.some((machine) => this.passes(machine, POD_CONDITIONS))) return false;
    const staying = this.etcd.members.filter(({ name }) => !name || name !== leaving.status?.nodeRef?.name);
    if (staying.some(({ name, isLearner }) => !name || isLearner)) return false;
    const healthy = staying.filter(({ name }) => {
      const machine = others.find(({ status }) => status?.nodeRef?.name === name);
      return !machine || this.passes(machine, [MEMBER_CONDITION]);
    });
    return healthy.length > staying.length / 2;
  }

  /** Undefined if it cannot be told. */
  private check(machine: Machine, type: Check): boolean | undefined {
    const name = machine.status?.nodeRef?.name;
    if (!name) return undefined;
    if (type === MEMBER_CONDITION) {
      // A member that does not answer is still healthy by this.
      const member = this.etcd?.members.find((one) => one.name === name);
      return this.etcd && !!member && !member.isLearner && !this.etcd.alarms.some((one) => one.memberID === member.ID);
    }
    const node = this.nodes.find(({ metadata }) => metadata?.name === name);
    if (!node || isUnreachable(node)) return undefined;
    const isReady = (component: string): boolean =>
      this.pods.some((pod) => pod.metadata?.name === `${component}-${name}` && hasCondition(pod, 'Ready'));
    // One controller manager and one scheduler stand for every host's.
    const { manager, scheduler } = this.lab.controllers;
    return {
      APIServerPodHealthy: isReady('kube-apiserver'),
      EtcdPodHealthy: isReady('etcd'),
      ControllerManagerPodHealthy: manager.running,
      SchedulerPodHealthy: scheduler.running,
    }[type];
  }
}

export function healthCondition(type: string, healthy: boolean | undefined): Condition {
  if (healthy === undefined) return { type, status: 'Unknown', reason: 'InspectionFailed' };
  return healthy ? { type, status: 'True', reason: 'Healthy' } : { type, status: 'False', reason: 'NotHealthy' };
}

export function isUnreachable(node: V1Node): boolean {
  return node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'Unknown') ?? false;
}

/** From one member that is staying. KCP reaches it by a port-forward, which takes its kubelet. */
async function readEtcd(lab: Lab, machines: Machine[]): Promise<Etcd | undefined> {
  const names = machines.flatMap(({ metadata, status }) => (metadata.deletionTimestamp ? [] : (status?.nodeRef ?? [])));
  const reachable = names.find(({ name }) => lab.kubelets.get(name)?.connected);
  if (!reachable) return undefined;
  const client = etcdGateway(lab, lab.host(reachable.name).etcdUrl);
  const ask = async (path: string): Promise<Partial<Etcd>> => {
    const answer = await client.request<Partial<Etcd>>('POST', `/v3/${path}`, { body: {}, timeoutMs: ETCD_TIMEOUT_MS });
    if (!answer.ok) throw new ApiError(path, answer);
    return answer.body;
  };
  try {
    const { members = [] } = await ask('cluster/member/list');
    const { alarms = [] } = await ask('maintenance/alarm');
    return { members, alarms };
  } finally {
    client.close();
  }
}

function etcdGateway({ site, etcdClient: { certFile, keyFile } }: Lab, url: string): Api {
  return Api.connect(url, site.etcdCa.cert, {
    cert: readFileSync(certFile, 'utf8'),
    key: readFileSync(keyFile, 'utf8'),
  });
}
