import { causeOf, codeOf } from '../../../base/errors.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ApiError } from '../../../kube/api/errors.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { Unreachable } from '../../../kube/api/transport.ts';
import type { ApiServerProbe } from '../../../topology/evidence.ts';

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
  if (!client.verifiesServers) return [];
  const [readiness, reads] = await Promise.all([
    Promise.all(urls.map((url) => askReady(client, url, signal))),
    Promise.all(urls.map((url) => read(client, url, signal))),
  ]);
  const versions = await confirmedVersions(client, urls, reads, signal);
  const anyAnswers = readiness.some(({ ready }) => ready !== undefined);
  const silent = reads.map((one) => isSilent(one, reads));
  return readiness.map(({ refused, ...probe }, index) => {
    const resourceVersion = versions[index];
    return {
      ...probe,
      // Where no server answers, a refusal is more likely a firewall's.
      ready: refused && anyAnswers ? false : probe.ready,
      silent: silent[index],
      answer: resourceVersion ? { object: WITNESS.object, resourceVersion } : undefined,
    };
  });
}

/** Whether a server is to blame for its read, given how `all` of them went. */
function isSilent({ outcome, version }: Read, all: readonly Read[]): boolean {
  if (outcome === 'failed') return true;
  if (outcome === 'unreached') {
    // Where most cannot be reached, the cause is more likely a firewall.
    const reached = all.filter((one) => one.outcome !== 'unreached');
    return reached.length >= all.length / 2;
  }
  // A server that refuses or lacks what another serves is of another cluster.
  return version === undefined && all.some((one) => one.version !== undefined);
}

/** Whether this API server serves a read, which takes a working member and a quorum. */
export async function servesReads(client: KubeClient, url: string, signal: AbortSignal): Promise<boolean> {
  return (await read(client, url, signal)).outcome === 'answered';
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
      const failing = [...error.message.matchAll(/\[-\](\S+)/g)].map(([, check = '']) => check);
      const cause = `/readyz fails${failing.length > 0 ? ` its check ${failing.join(', ')}` : ''}`;
      return { url, ready: false, failing, cause };
    }
    const refused = codeOf((error as Error).cause) === 'ECONNREFUSED';
    return { url, refused, cause: refused ? 'it refuses connections' : causeOf(error) };
  }
}

interface Read {
  outcome: 'answered' | 'failed' | 'unreached';
  version?: string;
}

/** A GET is linearizable, so it fails from the moment that the server's member does. `/readyz` takes seconds more. */
async function read(client: KubeClient, server: string, signal: AbortSignal): Promise<Read> {
  try {
    const found = await client.get<{ metadata?: { resourceVersion?: string } }>(WITNESS.path, { server, signal });
    return { outcome: 'answered', version: found.metadata?.resourceVersion };
  } catch (error) {
    // A server on another cluster's etcd knows no ServiceAccount of this one.
    if (error instanceof ApiError && error.status < 500 && error.status !== 401) return { outcome: 'answered' };
    return { outcome: error instanceof Unreachable && error.unsent ? 'unreached' : 'failed' };
  }
}

/**
 * Servers that differ, and then each give the same version again, hold different data: on one history, the second
 * round could not be behind any answer of the first.
 */
async function confirmedVersions(
  client: KubeClient,
  urls: string[],
  reads: Read[],
  signal: AbortSignal,
): Promise<(string | undefined)[]> {
  const first = reads.map(({ version }) => version);
  if (new Set(first.filter(Boolean)).size < 2) return first;
  const second = await Promise.all(urls.map((url) => read(client, url, signal)));
  const isRepeated = first.every((version, index) => version === undefined || version === second[index]?.version);
  return isRepeated ? first : [];
}
