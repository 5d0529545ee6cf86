// A stand-in for kured. It keeps kured's order: take the lock, cordon, drain, reboot, and uncordon as soon as its pod is
// back. After a refused cordon it uncordons, gives up the lock and waits a period. The period is 5 s in place of an hour.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { referenceTo } from '../resources.ts';
import { sleep, until } from '../wait.ts';
import type { Cluster } from './cluster.ts';
import type { Host } from './host.ts';

const PERIOD_MS = 5000;
const DRAIN_TIMEOUT_MS = 120_000;

/** Resolves, once every host has rebooted, with the refusals that were met. */
export async function rebootLikeKured(cluster: Cluster, hosts: readonly Host[]): Promise<string[]> {
  const refusals: string[] = [];
  for (const host of hosts) {
    for (;;) {
      const refusal = await drain(cluster, host).then(() => undefined, String);
      if (refusal === undefined) break;
      refusals.push(refusal);
      await uncordon(cluster, host);
      await sleep(PERIOD_MS);
    }
    const bootOf = async (): Promise<string | undefined> =>
      (await cluster.api.get<V1Node>('Node', host.name))?.status?.nodeInfo?.bootID;
    const before = await until('its boot id', bootOf);
    await host.restart();
    await until(`the kubelet of ${host.name}`, async () => (await bootOf()) !== before, 180_000);
    await uncordon(cluster, host);
  }
  return refusals;
}

/** kured 1.22 and 1.23 ask again at once after a 429. */
async function drain({ api }: Cluster, { name }: Host): Promise<void> {
  await api.patch('Node', name, { spec: { unschedulable: true } });
  const pods = await api.list<V1Pod>('Pod', { fieldSelector: `spec.nodeName=${name}` });
  const isLeft = ({ metadata }: V1Pod): boolean =>
    ['DaemonSet', 'Node'].includes(metadata?.ownerReferences?.[0]?.kind ?? '');
  const deadline = Date.now() + DRAIN_TIMEOUT_MS;
  const evict = async (pod: V1Pod): Promise<void> => {
    let answer = await api.evict(referenceTo(pod));
    while (answer.status === 429 && Date.now() < deadline) answer = await api.evict(referenceTo(pod));
    if (!answer.ok && answer.status !== 404) throw new Error(answer.message);
    const isGone = async (): Promise<boolean> =>
      (await api.get<V1Pod>('Pod', referenceTo(pod)))?.metadata?.uid !== pod.metadata?.uid;
    await until(`${referenceTo(pod)} to go`, isGone, DRAIN_TIMEOUT_MS);
  };
  await Promise.all(pods.filter((pod) => !isLeft(pod)).map(evict));
}

async function uncordon({ api }: Cluster, { name }: Host): Promise<void> {
  await until(`${name} to be uncordoned`, () => api.patch('Node', name, { spec: { unschedulable: null } }));
}
