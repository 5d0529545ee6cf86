// An upgrade in place restarts the member under its API server. For that turn only, the server uses the other hosts'
// members: with a standing list of them all, one hung member would stall every API server.
import type { KubeClient } from '../../../kube/api/client.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { hasMovableManifests } from '../../../topology/distributions/kubeadm.ts';
import type { Host } from '../../../topology/host.ts';
import type { Removal } from '../../../topology/removal.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { isServing } from '../health.ts';
import { BORROWING, type BorrowingMark, borrowingOf } from './borrowed.ts';
import { deleteInstaller } from './helper-pod.ts';
import { HelperInstallation, type HelperSettings, type Unfinished } from './installation.ts';
import { ETCD_SERVERS } from './manifest.ts';
import { helperTaskFor, peersOf } from './retirement.ts';

/** For the API server to start again, and for its kubelet to show that in the mirror pod. */
const RESTART_MS = 180_000;

export class Borrowing {
  readonly #installation: HelperInstallation;

  private constructor(
    private readonly options: HelperSettings,
    private readonly node: string,
    readonly servers: string,
  ) {
    this.#installation = new HelperInstallation(options, RESTART_MS);
  }

  /** Changes nothing. Undefined where no member runs under the API server, or no other can stand in for it. */
  static prepare(options: HelperSettings, removal: Removal): Borrowing | undefined {
    const { plane, host } = removal;
    if (!hasMovableManifests(plane.view) || !host.etcdPod || peersOf(removal).length === 0) return undefined;
    // A helper that an earlier run installed keeps to the members that it was given.
    const servers = borrowingOf(host.node)?.servers ?? helperTaskFor(removal).heirs.join();
    return servers ? new Borrowing(options, host.name, servers) : undefined;
  }

  mark(forMs: number): Promise<void> {
    const { client, now } = this.options;
    return markBorrowing(client, this.node, this.servers, now() + forMs);
  }

  /** Takes the next step on a Node that is marked and cordoned. `removal` is a fresh reading of its control plane. */
  async advance(removal: Removal): Promise<Unfinished | { state: 'borrowing' }> {
    const { plane, host } = removal;
    // The kubelet replaces the mirror pod only once the old server has ended, so the one that answers is the new one.
    if (isBorrowing(host) && isServing(plane, host) && !host.member?.leader) {
      await deleteInstaller(this.options.client, this.node);
      return { state: 'borrowing' };
    }
    const task = { ...helperTaskFor(removal), borrow: this.servers };
    const words = { waiting: "is moving to the other hosts' members", failed: "did not use the other hosts' members" };
    return this.#installation.advance(task, words);
  }
}

/** Its API server runs with the members that it was lent. */
export function isBorrowing({ node, apiServer }: Host): boolean {
  const mark = borrowingOf(node);
  return mark !== undefined && apiServerFlag(apiServer?.pod, ETCD_SERVERS) === mark.servers;
}

/** Moves a borrowing's end. One whose time is over was ended by someone, and stays so. */
export async function extendBorrowing(
  { client, now }: Pick<HelperSettings, 'client' | 'now'>,
  node: Node,
  forMs: number,
): Promise<void> {
  const mark = borrowingOf(node);
  if (!mark || Date.parse(mark.until) <= now()) return;
  await markBorrowing(client, node.metadata.name, mark.servers, now() + forMs);
}

/** The helper then gives the API server its own member again. */
export async function endBorrowing(client: KubeClient, node: string, { servers }: BorrowingMark): Promise<void> {
  await deleteInstaller(client, node);
  await markBorrowing(client, node, servers, 0);
}

async function markBorrowing(client: KubeClient, node: string, servers: string, untilMs: number): Promise<void> {
  const mark: BorrowingMark = { version: 1, until: new Date(untilMs).toISOString(), servers };
  const annotations = { [BORROWING]: JSON.stringify(mark) };
  await client.patch(pathTo('Node', '', node), 'merge', { metadata: { annotations } });
}
