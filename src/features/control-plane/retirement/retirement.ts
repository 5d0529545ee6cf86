// The one way in which an API server is taken out of service, for Cluster API's hook and for the commands alike:
// mark the Node, give its host the helper, see the server leave the endpoints, and see another host serve the address.
import { isNodeLocal, normalUrl } from '../../../base/address.ts';
import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { causeOf } from '../../../base/errors.ts';
import { compare } from '../../../base/text.ts';
import { hostnameOf } from '../../../base/urls.ts';
import { clientUrlOf } from '../../../etcd/endpoints.ts';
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
import { deleteInstaller, type HelperTask, installerState } from './helper-pod.ts';
import { UNSERVED_MS } from './helper-options.ts';
import { HelperInstallation, type HelperSettings, type Unfinished } from './installation.ts';
import { markRetired, retiredOf, unmarkRetired } from './retired.ts';

export interface RetirementOptions extends HelperSettings {
  /** Flags that the API server is to start again with. */
  flags?: Record<string, string>;
}

export type RetirementState = { state: 'retired' } | Unfinished;

const ANSWER_MS = 3000;
const VIP_LEASE = { namespace: 'kube-system', name: 'plndr-cp-lock' };

/** It keeps only times in memory. One that is begun again, by anyone, carries on where the cluster shows it to be. */
export class Retirement {
  readonly #installation: HelperInstallation;
  #stoppedAt: number | undefined;

  private constructor(
    private readonly options: RetirementOptions,
    private readonly node: string,
    /** Balancers and open connections are out of sight, so they get time: the server's own delay, and then some. */
    readonly graceMs: number,
    /** The cluster's address, if it answered beforehand. */
    readonly address: string | undefined,
  ) {
    this.#installation = new HelperInstallation(options);
  }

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

  #stop(removal: Removal): Promise<Unfinished> {
    const { flags } = this.options;
    const server = removal.host.apiServer?.url;
    const trial = flags && server ? { flags, server } : undefined;
    const task = { ...helperTaskFor(removal), address: this.address, trial };
    return this.#installation.advance(task, { waiting: 'is still in rotation', failed: 'did not stop' });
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
}

export function helperTaskFor(removal: Removal): HelperTask {
  const { host } = removal;
  return {
    node: host.name,
    peers: peersOf(removal),
    // Only a member that runs as a pod keeps its client certificate where the helper looks.
    member: host.etcdPod && clientUrlOf(host.member?.clientUrls ?? []),
    heirs: heirsOf(removal).flatMap(({ member }) => clientUrlOf(member?.clientUrls ?? []) ?? []),
  };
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
