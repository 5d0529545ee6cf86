import type { V1Pod } from '@kubernetes/client-node';
import { existsSync } from 'node:fs';
import { Api, type Manifest } from '../api.ts';
import { uidOf } from '../follow.ts';
import type { Component, Host } from '../host.ts';
import { CONTROL_PLANE_ROLE } from '../kubeadm.ts';
import { referenceTo } from '../resources.ts';
import type { Site } from '../site.ts';
import { repeat } from '../wait.ts';
import { PodWorker } from './pod-worker.ts';
import type { Container, Images } from './runtime.ts';
import { serveKubeletApi } from './server.ts';
import { StaticPods } from './static-pods.ts';
import { hasCondition, reportStatus, timestamp } from './status.ts';

export interface KubeletSettings {
  site: Site;
  admin: Api;
  images: Images;
  kubernetesVersion: string;
  /** Every scheduled pod, by UID. */
  pods: ReadonlyMap<string, V1Pod>;
  /** How long a silent kubelet's Node stays Ready. */
  nodeGraceMs: number;
}

const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';
const RENEW_LEASE_MS = 10_000;
const STATUS_PATCH = { type: 'strategic-merge', subresource: 'status' } as const;

/** The stand-in for one node's kubelet. It writes to the API as system:node:NAME. */
export class Kubelet {
  readonly root: string;
  private readonly workers = new Map<string, PodWorker>();
  private readonly startedAt = timestamp();
  private nodeUid = '';
  private lastContact = Date.now();
  private renewedAt = 0;
  private reportedReady = true;
  private switchedOn = true;

  private constructor(
    private readonly settings: KubeletSettings,
    readonly name: string,
    readonly address: string,
    private readonly api: Api,
    private readonly host: Host | undefined,
  ) {
    this.root = settings.site.path(name);
  }

  static async create(settings: KubeletSettings, name: string, address: string, host?: Host): Promise<Kubelet> {
    const { site } = settings;
    const subject = { commonName: `system:node:${name}`, organizations: ['system:nodes'], names: [name, address] };
    const identity = await site.ca.issue(subject);
    const api = Api.connect(site.server, site.ca.cert, identity);
    const kubelet = new Kubelet(settings, name, address, api, host);
    site.onStop(() => kubelet.powerOff().then(() => api.close()));
    await serveKubeletApi(site, kubelet, identity);
    return kubelet;
  }

  get poweredOn(): boolean {
    return this.switchedOn && (this.host?.poweredOn ?? true);
  }

  /**
   * Whether it can reach the API. While it cannot, its pods keep running, and it sees and reports nothing. A host's
   * kubelet talks only to that host's API server, which needs that host's member.
   */
  get connected(): boolean {
    const { host } = this;
    return (
      this.poweredOn && (!host || (host.etcd.ready && host.apiServer.ready && existsSync(host.apiServer.manifestFile)))
    );
  }

  /** Creates the Node and keeps it, its mirror pods and its pods up to date. */
  async register(): Promise<void> {
    const { site, admin } = this.settings;
    this.nodeUid = uidOf(await admin.create(this.node()));
    const note = (error: unknown): void => site.note(`kubelet ${this.name}`, error);
    repeat(250, site.signal, () => this.sync(), note);
    if (!this.host) return;
    const staticPods = new StaticPods({ site, address: this.address, node: this, api: this.api }, this.settings.images);
    repeat(250, site.signal, () => staticPods.sync(this.poweredOn), note);
    site.onStop(() => staticPods.sync(false));
  }

  observe(pod: V1Pod, deleted: boolean): void {
    if (!this.connected || pod.metadata?.annotations?.[MIRROR_ANNOTATION]) return;
    const finished = ['Succeeded', 'Failed'].includes(pod.status?.phase ?? '') && !pod.metadata?.deletionTimestamp;
    const worker = this.workers.get(uidOf(pod)) ?? (deleted || finished ? undefined : this.admit(pod));
    worker?.observe(pod, deleted);
    if (deleted) {
      this.workers.delete(uidOf(pod));
      this.settings.site.onStop(() => worker?.abandon());
    }
  }

  /** The address of the pod "NAMESPACE/NAME", if it is on this node. */
  addressOf(reference: string): string | undefined {
    return this.pods().find((pod) => referenceTo(pod) === reference)?.status?.podIP;
  }

  container(reference: string): Container | undefined {
    return [...this.workers.values()].find((worker) => referenceTo(worker.context.pod) === reference)?.container;
  }

  async powerOff(): Promise<void> {
    this.switchedOn = false;
    await this.abandonPods();
  }

  powerOn(): void {
    this.switchedOn = true;
  }

  private pods(): V1Pod[] {
    return [...this.settings.pods.values()].filter((pod) => pod.spec?.nodeName === this.name);
  }

  private admit(pod: V1Pod): PodWorker {
    const { site, images } = this.settings;
    const address = pod.spec?.hostNetwork ? this.address : (pod.status?.podIP ?? site.takePodAddress());
    const worker = new PodWorker({ site, pod, address, node: this, api: this.api }, images, () => this.connected);
    this.workers.set(uidOf(pod), worker);
    return worker;
  }

  private async abandonPods(): Promise<void> {
    const workers = [...this.workers.values()];
    this.workers.clear();
    await Promise.all(workers.map((worker) => worker.abandon()));
  }

  private async sync(): Promise<void> {
    if (!this.poweredOn) await this.abandonPods();
    if (!this.connected) {
      if (this.reportedReady && Date.now() - this.lastContact > this.settings.nodeGraceMs) await this.declareLost();
      return;
    }
    this.lastContact = Date.now();
    if (!this.reportedReady) {
      await this.api.patch('Node', this.name, { status: { conditions: [nodeReady(true)] } }, STATUS_PATCH);
      this.reportedReady = true;
    }
    // Catches up on whatever happened while it was cut off.
    for (const [uid, { context }] of this.workers) if (!this.settings.pods.has(uid)) this.observe(context.pod, true);
    for (const pod of this.pods()) this.observe(pod, false);
    if (this.host) await Promise.all([this.mirror(this.host.etcd), this.mirror(this.host.apiServer)]);
    if (Date.now() - this.renewedAt >= RENEW_LEASE_MS) await this.renewLease();
  }

  private async renewLease(): Promise<void> {
    const now = new Date();
    await this.api.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: this.name, namespace: 'kube-node-lease' },
      spec: { holderIdentity: this.name, leaseDurationSeconds: 40, renewTime: now.toISOString().replace('Z', '000Z') },
    });
    this.renewedAt = now.getTime();
  }

  /** The node lifecycle controller's part. */
  private async declareLost(): Promise<void> {
    const { admin } = this.settings;
    await admin.tryPatch('Node', this.name, { status: { conditions: [nodeReady(false)] } }, STATUS_PATCH);
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: timestamp() }];
    for (const pod of this.pods().filter((pod) => hasCondition(pod, 'Ready'))) {
      await admin.tryPatch('Pod', referenceTo(pod), { status: { conditions } }, STATUS_PATCH);
    }
    this.reportedReady = false;
  }

  private async mirror(component: Component): Promise<void> {
    const reference = referenceTo(component.pod);
    const pod = this.pods().find((pod) => referenceTo(pod) === reference);
    const wanted = existsSync(component.manifestFile);
    if (!pod) {
      const node = wanted && (await this.settings.admin.get('Node', this.name));
      if (node) await this.api.create(this.mirrorOf(component.pod));
    } else if (!wanted || pod.metadata?.deletionTimestamp) {
      await this.api.delete('Pod', reference, { gracePeriodSeconds: 0 });
    } else {
      const container = { is: 'running', ready: component.ready, since: this.startedAt } as const;
      await reportStatus(this.api, pod, { container, restarts: 0, address: this.address, nodeAddress: this.address });
    }
  }

  private mirrorOf(pod: Manifest): Manifest {
    const annotations = {
      ...(pod.metadata.annotations as object),
      [MIRROR_ANNOTATION]: this.nodeUid,
      'kubernetes.io/config.hash': this.nodeUid,
      'kubernetes.io/config.source': 'file',
    };
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name: this.name, uid: this.nodeUid, controller: true }];
    return { ...pod, metadata: { ...pod.metadata, annotations, ownerReferences } };
  }

  private node(): Manifest {
    const { name, address, host } = this;
    const capacity = { cpu: '64', memory: '256Gi', pods: '250' };
    const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' };
    return {
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name, labels: { ...labels, ...(host && { [CONTROL_PLANE_ROLE]: '' }) } },
      spec: { providerID: `lab://${name}`, taints: host ? [{ key: CONTROL_PLANE_ROLE, effect: 'NoSchedule' }] : [] },
      status: {
        capacity,
        allocatable: capacity,
        addresses: [
          { type: 'InternalIP', address },
          { type: 'Hostname', address: name },
        ],
        conditions: [nodeReady(true)],
        daemonEndpoints: { kubeletEndpoint: { Port: 10250 } },
        nodeInfo: { kubeletVersion: this.settings.kubernetesVersion, operatingSystem: 'linux' },
      },
    };
  }
}

function nodeReady(ready: boolean): object {
  return {
    type: 'Ready',
    status: ready ? 'True' : 'Unknown',
    reason: ready ? 'KubeletReady' : 'NodeStatusUnknown',
    lastHeartbeatTime: timestamp(),
    lastTransitionTime: timestamp(),
  };
}
