import { sleep } from '../../wait.ts';
import type { Workload } from './workload.ts';

/** Longer than an election, and than the 7 s after which etcd gives up a write that one has dropped. */
const WRITE_WITHIN_MS = 15_000;

/** Writes through every API server once a second while `work` runs. Resolves with the times when none took a write. */
export async function quorumLossesDuring(cluster: Workload, work: () => Promise<void>): Promise<string[]> {
  const losses: string[] = [];
  let writtenAt = Date.now();
  const writeThrough = async (name: Parameters<Workload['apiAt']>[0]): Promise<void> => {
    const body = { metadata: { annotations: { written: String(Date.now()) } } };
    const request = { body, contentType: 'application/merge-patch+json', timeoutMs: 3000 };
    const { ok } = await cluster.apiAt(name).request('PATCH', '/api/v1/namespaces/kube-public', request);
    if (ok) writtenAt = Date.now();
  };
  const finished = new AbortController();
  const watch = async (): Promise<void> => {
    for (; !finished.signal.aborted; await sleep(1000)) {
      const hosts = cluster.hosts().filter((host) => host.isControlPlane);
      await Promise.allSettled(hosts.map(({ name }) => writeThrough(name)));
      if (Date.now() - writtenAt > WRITE_WITHIN_MS) losses.push(new Date().toISOString());
    }
  };
  await Promise.all([watch(), work().finally(() => finished.abort())]);
  return losses;
}
