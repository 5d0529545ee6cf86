// A load generator that owes nothing to the product, for work that restarts every Node. Each request has a new connection.
import type { V1Node } from '@kubernetes/client-node';
import { Agent } from 'node:https';
import { createSecureContext } from 'node:tls';
import { Api, ApiError } from '../api.ts';
import { Load } from '../load.ts';
import { sleep } from '../wait.ts';
import type { App } from './app.ts';
import type { Client, Traffic } from './client.ts';
import type { Cluster } from './cluster.ts';
import { API_PORT, GATEWAY, HOST_NAMES, type HostName, KUBERNETES_SERVICE } from './layout.ts';
import type { ApiStream, Stream, StreamResult } from './pods/protocol.ts';
import { isReady } from './status.ts';

export interface Seen {
  sent: number;
  /** Each with its time and its error. */
  failures: string[];
}

const API_RATE = 5;
const SERVICE_RATE = 20;
/** Every roll takes it last. */
const FIRST_SOURCE = 'w-2';

/** One of each kind, all protected. */
export function deployWorkloads(cluster: Cluster): Promise<App[]> {
  return Promise.all([
    cluster.deploy({ name: 'deployment', protect: true }),
    cluster.deploy({ name: 'daemonset', protect: true, kind: 'DaemonSet' }),
    cluster.deploy({ name: 'statefulset', protect: true, kind: 'StatefulSet' }),
    cluster.deploy({ name: 'aggregated', protect: true, expose: 'aggregated-api' }),
  ]);
}

/** Loads haproxy, the `kubernetes` Service and each application for as long as `work` takes. */
export async function underFullLoad<T>(
  cluster: Cluster,
  apps: readonly App[],
  work: () => Promise<T>,
): Promise<{ result: T; seen: Map<string, Seen> }> {
  const seen = new Map<string, Seen>();
  const stop = async (loads: Map<string, Traffic>): Promise<void> => {
    const results = await Promise.all([...loads].map(async ([name, load]) => [name, await load.stop()] as const));
    for (const [name, result] of results) seen.set(name, add(seen.get(name), result));
  };
  const before = await cluster.api.list<V1Node>('Node');
  const outside = new Map<string, Traffic>();
  for (const app of apps) if (isAggregated(app)) outside.set(app.name, loadAggregated(cluster, app));
  let inside = await loadFrom(await cluster.client(FIRST_SOURCE), cluster, apps);

  let isOver = false;
  // The pod that sends goes down with its host, so the first host that is done takes over.
  const relay = async (): Promise<void> => {
    for (; !isOver; await sleep(1000)) {
      const host = await firstRestarted(cluster, before).catch(() => undefined);
      if (!host) continue;
      const previous = inside;
      inside = await loadFrom(await cluster.client(host), cluster, apps);
      return stop(previous);
    }
  };
  try {
    const [result] = await Promise.all([work().finally(() => (isOver = true)), relay()]);
    return { result, seen };
  } finally {
    await Promise.all([stop(inside), stop(outside)]);
  }
}

export function describeLoad(title: string, seen: Map<string, Seen>): string {
  const rows = [...seen].map(([name, { sent, failures }]) => `| ${name} | ${failures.length} of ${sent} |`);
  const examples = [...seen].flatMap(([name, { failures }]) => failures.slice(0, 4).map((one) => `${name}: ${one}`));
  return [title, ...rows, ...examples].join('\n');
}

async function loadFrom(client: Client, { tls }: Cluster, apps: readonly App[]): Promise<Map<string, Traffic>> {
  const streams = new Map<string, Stream | ApiStream>([
    ['haproxy', { kind: 'api', address: GATEWAY, port: API_PORT, rate: API_RATE, tls }],
    ['kubernetes', { kind: 'api', address: KUBERNETES_SERVICE, port: 443, rate: API_RATE, tls }],
  ]);
  for (const app of apps) if (!isAggregated(app)) streams.set(app.name, app.stream('new', SERVICE_RATE));
  const loads = new Map<string, Traffic>();
  for (const [name, stream] of streams) loads.set(name, await client.load(stream));
  return loads;
}

function isAggregated({ options }: App): boolean {
  return options.expose === 'aggregated-api';
}

/** Through haproxy. */
function loadAggregated(cluster: Cluster, { name }: App): Traffic {
  const api = new Api(cluster.api.server, new Agent({ secureContext: createSecureContext(cluster.tls) }));
  const read = async (): Promise<void> => {
    const answer = await api.request('GET', `/apis/${name}.lab.test/v1/samples`, { timeoutMs: 5000 });
    if (!answer.ok) throw new ApiError(name, answer);
  };
  const load = new Load(read, { rate: API_RATE });
  return { stop: async () => ({ ...(await load.stop()), startedAt: load.startedAt }) };
}

async function firstRestarted(cluster: Cluster, before: readonly V1Node[]): Promise<HostName | undefined> {
  const life = ({ metadata, status }: V1Node): string =>
    [metadata?.name, status?.nodeInfo?.bootID, status?.nodeInfo?.kubeletVersion].join();
  const earlier = before.map(life);
  const nodes = await cluster.api.list<V1Node>('Node');
  const done = nodes.find((node) => !earlier.includes(life(node)) && isReady(node) && !node.spec?.unschedulable);
  return HOST_NAMES.find((name) => name === done?.metadata?.name);
}

function add(earlier: Seen | undefined, { sent, failures, startedAt }: StreamResult): Seen {
  const described = failures.map(({ atMs, error }) => `${new Date(startedAt + atMs).toISOString()} ${error}`);
  return { sent: (earlier?.sent ?? 0) + sent, failures: [...(earlier?.failures ?? []), ...described] };
}
