// The reads and probes that fill one cluster's address evidence, for the gatherer and for repairs.
import { readFile } from 'node:fs/promises';
import { type Address, isNodeLocal, normalUrl, sameAddress, unusable } from '../../base/address.ts';
import { compare } from '../../base/text.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { list } from '../../kube/api/list.ts';
import { apiPath, pathOf } from '../../kube/api/paths.ts';
import type { DaemonSet } from '../../kube/objects/configuration.ts';
import { certificatesIn } from '../../kube/objects/documents.ts';
import { isTrue, nameOf } from '../../kube/objects/fields.ts';
import type { Cluster } from '../../kube/objects/hosts.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { selectorText, selects } from '../../kube/selectors.ts';
import type { Store } from '../../kube/store.ts';
import type { ClusterView } from '../../kube/view.ts';
import { daemonSetOf, formerUrl, isCutOff, isOnNode, staleConsumers } from './consumers.ts';
import { type AddressCopy, copyInSecret, KUBECONFIG_SUFFIX } from './copies.ts';
import { type AddressEvidence, ADDRESSES } from './evidence.ts';
import type { Prober } from './prober.ts';
import { ROOT_CA } from './queries.ts';
import { chosenAt, probeOf, type Site, wantedAt } from './site.ts';

/** How many of a DaemonSet's pods are asked how they fare. */
const WITNESSES = 3;

export function addEvidence(view: Store, more: Partial<AddressEvidence>): void {
  ADDRESSES.set(view, { probes: [], ...ADDRESSES.in(view), ...more });
}

/** The cluster's CA: the one that its pods are given, else the one that `client` trusts, and any that a copy carries. */
export async function authorityOf({ view, copies }: Site, client: KubeClient | undefined): Promise<string> {
  const { caData, caFile } = client?.kubeConfig.getCurrentCluster() ?? {};
  const published = view.get('ConfigMap', ROOT_CA.namespace, ROOT_CA.name)?.data['ca.crt'];
  const own = published ?? (caFile ? await readFile(caFile, 'utf8') : certificatesIn(caData ?? ''));
  return [...new Set([own, ...copies.map(({ authority }) => authority)])].filter(Boolean).join('\n');
}

/** Adds a probe of each address that has none yet. Without a CA there is nothing to judge a certificate by. */
export async function probeInto(
  view: Store,
  addresses: readonly Address[],
  { prober, authority, signal }: { prober: Prober; authority: string; signal: AbortSignal },
): Promise<void> {
  if (!authority) return;
  const open = addresses.filter(
    (address, index) =>
      !unusable(address.url) &&
      !probeOf(view, address) &&
      addresses.findIndex((one) => sameAddress(one, address)) === index,
  );
  const probes = await Promise.all(open.map((address) => prober.probe(address, authority, signal)));
  addEvidence(view, { probes: [...(ADDRESSES.in(view)?.probes ?? []), ...probes.flatMap((one) => one ?? [])] });
}

/** Probes all that is needed to judge and repair a site, whose view is `view`. */
export async function probeSite(view: Store, site: Site, means: Parameters<typeof probeInto>[2]): Promise<void> {
  const direct = site.copies.filter(({ address, indirect }) => address && !indirect);
  const former = site.copies.flatMap((copy) => {
    const url = formerUrl(view, copy);
    return url === undefined || isNodeLocal(url) ? [] : [{ ...copy.address, url }];
  });
  const chosen = chosenAt(site);
  await probeInto(
    view,
    [...direct.flatMap(({ address }) => address ?? []), ...former, ...(chosen ? [{ url: chosen.url }] : [])],
    means,
  );
  const wanted = wantedAt(site);
  // Each copy would use the wanted address with its own `tls-server-name`.
  if (wanted)
    await probeInto(
      view,
      direct.map(({ address }) => ({ ...address, url: wanted.url })),
      means,
    );
}

function kubeconfigSecretPath({ metadata }: Cluster): string {
  return apiPath('v1', 'secrets', metadata.namespace, metadata.name + KUBECONFIG_SUFFIX);
}

/** Notes what the Cluster's kubeconfig Secret points at, if it may be read. */
export async function readKubeconfigSecret(
  view: Store,
  management: KubeClient,
  cluster: Cluster,
  signal: AbortSignal,
): Promise<void> {
  const copy = copyInSecret(await management.get(kubeconfigSecretPath(cluster), { signal }).catch(ignoring(403, 404)));
  if (!copy) return;
  const { address, problem, indirect: proxied, object } = copy;
  addEvidence(view, { kubeconfigSecret: { address, problem, proxied, annotations: object.metadata.annotations } });
}

/** A DaemonSet's pods. There is one for each node, so they are read when needed, not watched. */
export async function listConsumers(
  client: KubeClient,
  { metadata, spec }: DaemonSet,
  signal: AbortSignal,
): Promise<Pod[]> {
  const labelSelector = selectorText(spec.selector?.matchLabels ?? {});
  const { objects } = await list(client, { kind: 'Pod', namespace: metadata.namespace, labelSelector }, signal);
  return (objects as Pod[]).filter((pod) => selects(spec.selector, pod.metadata.labels));
}

/** Adds a copy's consumers to the view and, if some are stale, the address that they still use. */
export async function readConsumers(
  view: Store,
  client: KubeClient,
  copy: AddressCopy,
  signal: AbortSignal,
): Promise<void> {
  const daemonSet = daemonSetOf(view, copy);
  if (!daemonSet) return;
  for (const pod of await listConsumers(client, daemonSet, signal)) view.put('Pod', pod);
  if (copy.role !== 'kube-proxy' || formerUrl(view, copy)) return;
  const sample = staleConsumers(view, copy).slice(0, WITNESSES);
  const urls = await Promise.all(sample.map((pod) => failingUrlInLog(client, pod, signal)));
  const url = urls.find((one) => one !== undefined && one !== copy.address?.url);
  if (url) addEvidence(view, { formerly: { ...ADDRESSES.in(view)?.formerly, [nameOf(copy.object)]: url } });
}

/** The second witness that an address is dead: kube-proxy says so in its log, or a network plugin is not ready on it. */
export async function consumersFailOn(
  url: string,
  { view, copies }: Site,
  client: KubeClient,
  signal: AbortSignal,
): Promise<boolean> {
  for (const copy of copies) {
    const failing = (await witnessesOf(url, view, copy, client, signal))
      .slice(0, WITNESSES)
      .map(async (pod) =>
        copy.role === 'kube-proxy'
          ? (await failingUrlInLog(client, pod, signal)) === url
          : !isTrue(pod.status.conditions, 'Ready'),
      );
    if ((await Promise.all(failing)).includes(true)) return true;
  }
  return false;
}

/** A copy's consumers that use this address and whose kubelet reports, the newest first. */
export async function witnessesOf(
  url: string,
  view: ClusterView,
  copy: AddressCopy,
  client: KubeClient,
  signal: AbortSignal,
): Promise<Pod[]> {
  const daemonSet = daemonSetOf(view, copy);
  const current = copy.address?.url === url;
  if (!daemonSet || !(current || formerUrl(view, copy) === url)) return [];
  const pods = current ? await listConsumers(client, daemonSet, signal) : staleConsumers(view, copy);
  return pods
    .filter((pod) => isOnNode(pod) && !isCutOff(view.get('Node', '', pod.spec.nodeName ?? '')))
    .sort((a, b) => compare(b.metadata.creationTimestamp ?? '', a.metadata.creationTimestamp ?? ''));
}

/** The address that a kube-proxy is failing to reach, which nothing but its log shows. */
async function failingUrlInLog(client: KubeClient, pod: Pod, signal: AbortSignal): Promise<string | undefined> {
  const query = { container: pod.spec.containers[0]?.name, sinceSeconds: 300, tailLines: 50, limitBytes: 100_000 };
  const log = await client.text(`${pathOf('Pod', pod)}/log`, { query, signal, timeoutMs: 3000 }).catch(() => '');
  const url = [...log.matchAll(/\b(?:Get|Post) \\*"(https:\/\/[^/\s"]+)\/apis?\//g)].at(-1)?.[1];
  return url && normalUrl(url);
}
