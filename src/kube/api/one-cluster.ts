// An API server whose etcd member founded a cluster of its own is ready, so a balancer keeps it. It then answers a share
// of the requests with 403, 404 or an empty list, and a view that is read through the balancer has holes that look real.
import { InputError } from '../../base/errors.ts';
import { compare, listOf } from '../../base/text.ts';
import { within } from '../../base/waiting.ts';
import type { KubeObject } from '../objects/fields.ts';
import { apiServerUrls } from '../routing.ts';
import { Store } from '../store.ts';
import type { KubeClient } from './client.ts';
import { hasStatus } from './errors.ts';
import { list } from './list.ts';

/** As many as the reads that follow use, so these handshakes cost nothing more. */
const CONNECTIONS = 8;
const ANSWER_MS = 2000;

/** If the client's address leads to two clusters, moves it to the real one's API servers. Throws if it cannot. */
export async function keepToOneCluster(client: KubeClient): Promise<void> {
  const answers = await within(ANSWER_MS, undefined, (signal) =>
    Promise.all(Array.from({ length: CONNECTIONS }, () => askForEndpoints(client, signal))),
  );
  const found = answers.filter((answer) => typeof answer === 'object');
  const uids = new Set(found.map(({ metadata }) => metadata.uid));
  // An API server of another cluster knows none of this one's users or roles.
  const isSplit = uids.size > 1 || answers.includes('forbidden');
  const [oldest] = found.sort((a, b) =>
    compare(a.metadata.creationTimestamp ?? '', b.metadata.creationTimestamp ?? ''),
  );
  if (!isSplit || !oldest) return;

  const view = new Store();
  view.put('Endpoints', oldest);
  const servers = apiServerUrls(view);
  if (await canReachAny(client, servers)) return client.leaveHomeFor(servers);
  throw new InputError(
    `${client.server} also leads to an API server of another etcd cluster, as after a member was wiped. ` +
      `Leave only ${listOf(servers)} in the load balancer, or run this where one of them can be reached`,
  );
}

/** Undefined for an answer that shows no cluster. */
async function askForEndpoints(client: KubeClient, signal: AbortSignal): Promise<KubeObject | 'forbidden' | undefined> {
  try {
    return (await list(client, { kind: 'Endpoints', namespace: 'default', name: 'kubernetes' }, signal)).objects[0];
  } catch (error) {
    return hasStatus(error, 401, 403) ? 'forbidden' : undefined;
  }
}

async function canReachAny(client: KubeClient, servers: string[]): Promise<boolean> {
  if (!client.verifiesServers) return false;
  const answers = await Promise.allSettled(
    servers.map((server) => client.get('/api', { server, timeoutMs: ANSWER_MS })),
  );
  return answers.some(({ status }) => status === 'fulfilled');
}
