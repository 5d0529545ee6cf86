// A second witness that an address refuses connections. A running kube-proxy is none: client-go retries a watch that is
// refused without a line in the log.
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { etcdctlsOf } from '../../control-plane/index.ts';
import type { AddressCopy } from '../copies.ts';
import { witnessesOf } from '../examine.ts';
import { PROBE_TIMEOUT_MS } from '../probe.ts';
import type { Site } from '../site.ts';

/**
 * Whether a control-plane host is refused too. An etcd pod has its host's network and resolver, and etcdctl says why it
 * cannot connect. Undefined if no host could be asked.
 */
export async function isHostRefused(
  url: string,
  { view }: Site,
  client: KubeClient,
  signal: AbortSignal,
): Promise<boolean | undefined> {
  for (const etcdctl of etcdctlsOf(controlPlaneIn(view), client, PROBE_TIMEOUT_MS)) {
    const said = await etcdctl.dial(url, signal).catch(() => '');
    if (said.includes('connection refused')) return true;
    // The API server's certificate is not from etcd's CA.
    if (said.includes('x509')) return false;
  }
  return undefined;
}

/**
 * A kube-proxy that starts does log the failure, and leaves its node's rules as they are. So this restarts one, with its
 * configuration unchanged, unless one has started since `failingSince`. Resolves with the pod, if it did.
 */
export async function restartOneProxy(
  { view }: Site,
  copy: AddressCopy,
  failingSince: number,
  client: KubeClient,
  signal: AbortSignal,
): Promise<Pod | undefined> {
  const [newest] = await witnessesOf(copy.address?.url ?? '', view, copy, client, signal);
  // A pod's time is in whole seconds.
  if (!newest || Date.parse(newest.metadata.creationTimestamp ?? '') + 1000 > failingSince) return undefined;
  const preconditions = { uid: newest.metadata.uid };
  await client.delete(pathOf('Pod', newest), { preconditions }, { signal }).catch(ignoring(404, 409));
  return newest;
}
