// The one way in which an API server is taken out of service, for Cluster API's hook and for the commands alike:
// mark the Node, give its host the helper, see the server leave the endpoints, and see another host serve the address.
import { isNodeLocal, normalUrl } from '../../../base/address.ts';
import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { causeOf } from '../../../base/errors.ts';
import { compare } from '../../../base/text.ts';
import { hostnameOf } from '../../../base/urls.ts';
import type { Clock } from '../../../base/waiting.ts';
import type { Settings } from '../../../config/config.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { getObject } from '../../../kube/api/get.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import { declaredEndpointOf } from '../../../topology/distributions/kubeadm.ts';
import type { Host } from '../../../topology/host.ts';
import { isDeleting, type Removal } from '../../../topology/removal.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { isRotationKnown, isServing, isSound } from '../health.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { SHUTDOWN_DELAY } from '../shutdown-delay.ts';
import { createInstaller, deleteInstaller, type HelperTask, installerState } from './helper-pod.ts';
import { UNSERVED_MS } from './helper.ts';
import { markRetired, retiredOf, unmarkRetired } from './retired.ts';

export interface RetirementOptions {
  /** Of the cluster that the host belongs to. */
  client: KubeClient;
  now: Clock;
  settings: Settings;
  image: string;
}

export type RetirementState = { state: 'retired' } | { state: 'waiting' | 'failed'; message: string };

/** A kubelet reads its folder of manifests at least every 20 s. */
const INSTALL_AGAIN_MS = 30_000;
const ANSWER_MS = 3000;
const VIP_LEASE = { namespace: 'kube-system', name: 'plndr-cp-lock' };

/** It keeps only times in memory. One that is begun again, by anyone, carries on where the cluster shows it to be. */
export class Retirement {
  #startedAt: number | undefined;
  #installedAt: number | undefined;
  #stoppedAt: number | undefined;

  private constructor(
    private readonly options: RetirementOptions,
    private readonly node: string,
    /** Balancers and open connections are out of sight, so they get time: the server's own delay, and then some. */
    readonly graceMs: number,
    /** The cluster's address, if it answered beforehand. */
    readonly address: string | undefined,
  ) {}

  /** Changes nothing. */
  static async prepare(options: RetirementOptions, removal: Removal): Promise<Retirement> {
    const { name, node, apiServer } = removal.host;
    const delayMs = parseDuration(apiServerFlag(apiServer?.pod, SHUTDOWN_DELAY) ?? '') ?? 0;
    const address = retiredOf(node)?.address ?? (await findServedAddress(options.client, removal));
    return new Retirement(options, name, delayMs + controlPlaneSettingsIn(options.settings).settle, address);
  }

  /** Cordons the Node, and asks that its API server stay stopped for this long. */
  async mark(forMs: number): Promise<void> {
    const { client, now } = this.options;
    await markRetired(client, this.node, { until: new Date(now() + forMs).toISOString(), address: this.address });
  }

  /** Takes the next step on a Node that is marked. `removal` is a fresh reading of its control plane. */
  async advance(removal: Removal): Promise<RetirementState> {
    if (!isRotationKnown(removal.plane)) {
      return {
        state: 'failed',
        message: 'the `kubernetes` endpoints cannot be read, so nothing would show it stopped',
      };
    }
    if (!removal.host.apiServer?.inRotation) return this.#settle();
    this.#stoppedAt = undefined;
    return this.#stop(removal);
  }

  /** The helper then starts the API server again. The Node stays cordoned, since it may have been drained. */
  async undo(): Promise<void> {
    const { client } = this.options;
    await Promise.all([unmarkRetired(client, this.node), deleteInstaller(client, this.node)]);
  }

  async #stop(removal: Removal): Promise<RetirementState> {
    const { client, now, settings, image } = this.options;
    const { node } = this;
    this.#startedAt ??= now();
    const installer = await installerState(client, node);
    const because = installer?.said ? `: ${installer.said}` : '';
    if (installer?.phase === 'Failed' && this.#installedAt !== undefined) {
      return { state: 'failed', message: `the helper could not be installed${because}` };
    }
    const { helperTimeout } = controlPlaneSettingsIn(settings);
    if (now() - this.#startedAt > helperTimeout) {
      const message = `the API server of ${node} did not stop within ${formatDuration(helperTimeout)}${because}`;
      return { state: 'failed', message };
    }

    // An installer that has ended may be from before a reboot.
    const isInstallDue = this.#installedAt === undefined || now() - this.#installedAt > INSTALL_AGAIN_MS;
    if (isInstallDue && (!installer || installer.hasEnded)) {
      const task = this.#taskFor(removal);
      // This client's connections may lead to the server that is about to stop.
      if (task.peers[0]) client.detourTo(task.peers[0]);
      if (installer) await deleteInstaller(client, node);
      await createInstaller(client, task, image);
      this.#installedAt = now();
    }
    return { state: 'waiting', message: `the API server of ${node} is still in rotation${because}` };
  }

  async #settle(): Promise<RetirementState> {
    const { client, now } = this.options;
    const { node, graceMs, address } = this;
    this.#stoppedAt ??= now();
    const stoppedMs = now() - this.#stoppedAt;
    if (stoppedMs < graceMs) {
      return { state: 'waiting', message: `giving the clients of ${node} ${formatDuration(graceMs)} to move` };
    }

    const fault = address === undefined ? undefined : await faultOf(client, address);
    if (fault !== undefined) {
      const message = `no other host serves ${address}: ${fault}`;
      if (stoppedMs < UNSERVED_MS) return { state: 'waiting', message };
      return { state: 'failed', message: message + (await describeVirtualIp(client)) };
    }
    const installer = await installerState(client, node);
    // Whatever its phase: its kubelet may have lost the API before it could report the end.
    if (installer && !installer.isEarlierHelper) await deleteInstaller(client, node);
    return { state: 'retired' };
  }

  #taskFor(removal: Removal): HelperTask {
    const { host } = removal;
    return {
      node: this.node,
      peers: peersOf(removal),
      // Only a member that runs as a pod keeps its client certificate where the helper looks.
      member: host.etcdPod && host.member?.clientUrls[0],
      heirs: heirsOf(removal).flatMap(({ member }) => member?.clientUrls[0] ?? []),
      address: this.address,
    };
  }
}

/** The own addresses of the other API servers that are serving. */
export function peersOf({ plane, host }: Removal): string[] {
  const serving = plane.hosts.filter((other) => other !== host && isServing(plane, other));
  return serving.flatMap(({ apiServer }) => apiServer?.url ?? []);
}

/** Who may lead etcd in its place. First the newest host that stays, so that leadership moves once in a rollout. */
export function heirsOf({ plane, host }: Removal): Host[] {
  const diverged = divergenceOf(plane)?.odd ?? [];
  const canLead = ({ member }: Host): boolean =>
    member !== undefined && !member.learner && isSound(member) && !diverged.includes(member);
  const createdAt = ({ machine }: Host): string => machine?.metadata.creationTimestamp ?? '';
  return plane.hosts
    .filter((other) => other !== host && canLead(other))
    .sort((a, b) => Number(isDeleting(a)) - Number(isDeleting(b)) || compare(createdAt(b), createdAt(a)));
}

/** The address that the cluster's clients use, if it answers from here and is not this host's own. */
async function findServedAddress(client: KubeClient, { plane, host }: Removal): Promise<string | undefined> {
  const inKubeconfig = normalUrl(client.kubeConfig.getCurrentCluster()?.server ?? '');
  for (const url of [declaredEndpointOf(plane.view), inKubeconfig]) {
    if (url === undefined || isNodeLocal(url) || host.addresses.includes(hostnameOf(url))) continue;
    if ((await faultOf(client, url)) === undefined) return url;
  }
  return undefined;
}

function faultOf(client: KubeClient, server: string): Promise<string | undefined> {
  return client.text('/readyz', { server, timeoutMs: ANSWER_MS }).then(() => undefined, causeOf);
}

async function describeVirtualIp(client: KubeClient): Promise<string> {
  const lease = await getObject(client, 'Lease', VIP_LEASE).catch(() => undefined);
  const holder = lease?.spec.holderIdentity;
  return holder ? `. ${holder} holds the virtual IP, by the Lease ${VIP_LEASE.namespace}/${VIP_LEASE.name}` : '';
}
