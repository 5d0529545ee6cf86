// What the installer and the helper run on a host.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { causeOf, InputError } from '../../../base/errors.ts';
import { stopSignal, untilStopped } from '../../../base/signals.ts';
import { hostnameOf } from '../../../base/urls.ts';
import { within } from '../../../base/waiting.ts';
import { EtcdConnection, type EtcdTls } from '../../../etcd/connection.ts';
import { KubeClient } from '../../../kube/api/client.ts';
import { getObject } from '../../../kube/api/get.ts';
import { findCluster } from '../../../kube/api/kubeconfig.ts';
import { BOOT_ID_FILE } from './helper-pod.ts';
import { installHelper, keepRetired } from './helper.ts';
import { retiredOf } from './retired.ts';

const ASK_MS = 3000;
const text = { type: 'string' } as const;
const texts = { type: 'string', multiple: true } as const;

export async function runInstaller([root, pod]: string[]): Promise<void> {
  if (!root || !pod) throw new InputError('install-helper needs a folder and a pod');
  await installHelper(root, pod);
}

export async function runHelper(args: string[]): Promise<void> {
  const options = { root: text, node: text, peer: texts, heir: texts, member: text, address: text };
  const { root, node: name, peer = [], heir = [], member, address } = parseArgs({ args, options }).values;
  if (!root || !name) throw new InputError('keep-retired needs --root DIR and --node NAME');
  const stopping = stopSignal();
  // The least that the host has which may read a Node. Nothing here may fail: this helper is the server's way back.
  let connected: KubeClient | undefined;
  const client = (): KubeClient =>
    (connected ??= new KubeClient(findCluster({ kubeconfig: join(root, 'scheduler.conf') }, {}).kubeConfig));
  const ask = async (server: string): Promise<number> => {
    const node = await getObject(client(), 'Node', { namespace: '', name }, { server, timeoutMs: ASK_MS });
    return Date.parse(retiredOf(node)?.until ?? '') || 0;
  };
  await keepRetired(
    {
      root,
      bootId: await readFile(BOOT_ID_FILE, 'utf8'),
      askPeers: () => Promise.any(peer.map(ask)).catch(failed('cannot read the Node')),
      isServed: async () => address === undefined || (await ask(address).catch(failed(address))) !== undefined,
      handOver: async () => member === undefined || (await handOver(root, member, heir).catch(failed('etcd'))) === true,
      isMemberRemoved: async () =>
        member !== undefined && (await isRemoved(root, member, heir).catch(failed('etcd'))) === true,
      now: () => connected?.now() ?? Date.now(),
      say,
    },
    stopping,
  );
  connected?.close();
  // The kubelet would start it again.
  await untilStopped(stopping);
}

async function handOver(root: string, member: string, heirs: string[]): Promise<boolean> {
  const tls = await etcdTlsIn(root);
  const own = await askEtcd(member, tls, (etcd, signal) => etcd.status(signal)).catch(() => undefined);
  if (!own || own.leader !== own.memberId) return true;
  for (const heir of heirs) {
    const status = await askEtcd(heir, tls, (etcd, signal) => etcd.status(signal)).catch(failed(heir));
    if (!status) continue;
    await askEtcd(member, tls, (etcd, signal) => etcd.moveLeader(status.memberId, signal));
    say(`moved etcd leadership to ${heir}`);
    break;
  }
  return false;
}

/** A member that was added again has no client URL until it starts, so its host is looked for among the peer URLs too. */
async function isRemoved(root: string, member: string, others: string[]): Promise<boolean> {
  const tls = await etcdTlsIn(root);
  const members = await Promise.any(others.map((url) => askEtcd(url, tls, (etcd, signal) => etcd.members(signal))));
  const hosts = members.flatMap(({ clientUrls, peerUrls }) => [...clientUrls, ...peerUrls]).map(hostnameOf);
  return !hosts.includes(hostnameOf(member));
}

async function etcdTlsIn(root: string): Promise<EtcdTls> {
  const files = ['ca.crt', 'healthcheck-client.crt', 'healthcheck-client.key'];
  const [ca, cert, key] = await Promise.all(files.map((file) => readFile(join(root, 'pki/etcd', file))));
  return { ca, cert, key };
}

function askEtcd<T>(
  member: string,
  tls: EtcdTls,
  ask: (etcd: EtcdConnection, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const etcd = new EtcdConnection(member, tls);
  return within(ASK_MS, undefined, (signal) => ask(etcd, signal)).finally(() => etcd.close());
}

function failed(what: string): (error: unknown) => undefined {
  return (error) => {
    say(`${what}: ${causeOf(error)}`);
    return undefined;
  };
}

function say(line: string): void {
  process.stdout.write(`${line}\n`);
}
