// What the API's clients see of some work.
import type { Admin } from './admin.ts';
import { Client } from './client.ts';
import type { Host } from './host.ts';
import { API_PORT, GATEWAY, KUBERNETES_SERVICE } from './layout.ts';
import { type StreamResult, WRITTEN } from './pods/protocol.ts';

const service = { address: KUBERNETES_SERVICE, port: 443 };
const haproxy = { address: GATEWAY, port: API_PORT };

const STREAMS = {
  service,
  haproxy,
  serviceKept: { ...service, likeClientGo: true },
  haproxyKept: { ...haproxy, likeClientGo: true },
};
export type StreamName = keyof typeof STREAMS;

export interface ApiResult extends StreamResult {
  /** Acknowledged writes that are not there at the end. */
  lost: number;
}

const RATE = 10;

/** Reads and writes from a pod on a worker, in each of these streams, for as long as `work` takes. */
export async function underApiTraffic<Name extends StreamName>(
  cluster: Admin,
  worker: Host,
  names: readonly Name[],
  work: () => Promise<void>,
): Promise<Record<Name, ApiResult>> {
  const client = await Client.on(cluster, worker);
  const streams = await Promise.all(
    names.map((name) => client.load({ kind: 'api', ...STREAMS[name], rate: RATE, tls: cluster.tls })),
  );
  const stop = (): Promise<StreamResult[]> => Promise.all(streams.map((stream) => stream.stop()));
  await work().catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const results = await stop();
  const stored = await cluster.api.list('ConfigMap', { namespace: 'default', labelSelector: WRITTEN });
  const written = new Set(stored.map(({ metadata }) => metadata?.name));
  const entries = results.map((result, index) => {
    const lost = result.acknowledged?.filter((name) => !written.has(name)).length ?? 0;
    return [names[index], { ...result, lost }];
  });
  return Object.fromEntries(entries) as Record<Name, ApiResult>;
}
