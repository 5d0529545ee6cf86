import { causeOf, codeOf } from '../base/errors.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { ApiError, hasStatus } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import type { ApiServerProbe } from './evidence.ts';

/** Renewed every 2 s, so a member that has missed a write soon holds it at another version. */
const WITNESS = {
  object: 'lease/kube-system/kube-controller-manager',
  path: pathTo('Lease', 'kube-system', 'kube-controller-manager'),
};

/** Asks each API server, at its own address, whether it is ready and which version of one object it holds. */
export async function probeApiServers(
  client: KubeClient,
  urls: string[],
  signal: AbortSignal,
): Promise<ApiServerProbe[]> {
  const cluster = client.kubeConfig.getCurrentCluster();
  // The addresses come from the cluster's data, so only the cluster's CA can vouch for them.
  if (!cluster || cluster.skipTLSVerify || !(cluster.caData ?? cluster.caFile)) return [];
  const [readiness, versions] = await Promise.all([
    Promise.all(urls.map((url) => askReady(client, url, signal))),
    urls.length > 1 ? askVersions(client, urls, signal) : [],
  ]);
  // Where no server can be reached, a refusal is more likely a firewall's.
  const reachable = readiness.some(({ ready }) => ready !== undefined);
  return readiness.map(({ refused, ...probe }, index) => ({
    ...probe,
    ready: probe.ready ?? (refused && reachable ? false : undefined),
    answer: versions[index] ? { object: WITNESS.object, resourceVersion: versions[index] } : undefined,
  }));
}

async function askReady(
  client: KubeClient,
  url: string,
  signal: AbortSignal,
): Promise<ApiServerProbe & { refused?: boolean }> {
  try {
    await client.text('/readyz', { server: url, signal });
    return { url, ready: true };
  } catch (error) {
    if (error instanceof ApiError && error.status >= 500) {
      const failed = [...error.message.matchAll(/\[-\](\S+)/g)].map(([, check]) => check);
      return { url, ready: false, cause: `/readyz fails${failed.length > 0 ? ` its check ${failed.join(', ')}` : ''}` };
    }
    const refused = !hasStatus(error, 401, 403) && codeOf((error as Error).cause) === 'ECONNREFUSED';
    return { url, refused, cause: refused ? 'it refuses connections' : causeOf(error) };
  }
}

/**
 * A GET is linearizable. So servers that differ, and then each give the same version again, hold different data: on one
 * history, the second round could not be behind any answer of the first.
 */
async function askVersions(client: KubeClient, urls: string[], signal: AbortSignal): Promise<(string | undefined)[]> {
  const versionAt = (server: string): Promise<string | undefined> =>
    client.get<{ metadata?: { resourceVersion?: string } }>(WITNESS.path, { server, signal }).then(
      ({ metadata }) => metadata?.resourceVersion,
      () => undefined,
    );
  const first = await Promise.all(urls.map(versionAt));
  if (new Set(first.filter(Boolean)).size < 2) return first;
  const second = await Promise.all(urls.map(versionAt));
  return first.every((version, index) => version === undefined || version === second[index]) ? first : [];
}
