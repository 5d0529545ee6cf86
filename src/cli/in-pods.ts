// What the pods that the product makes run. Their words come from the product itself, and help does not list them.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { parseDuration } from '../base/duration.ts';
import { causeOf, InputError } from '../base/errors.ts';
import { within } from '../base/waiting.ts';
import { type MemberState, retireApiServer } from '../features/control-plane/retirement/helper.ts';
import { retiredOf } from '../features/control-plane/retirement/retired.ts';
import { installStaticHelper, keepRetired } from '../features/control-plane/retirement/static-helper.ts';
import { KubeClient } from '../kube/api/client.ts';
import { getObject } from '../kube/api/get.ts';
import { findCluster } from '../kube/api/kubeconfig.ts';
import { EtcdConnection, type EtcdTls } from '../topology/etcd/connection.ts';
import { untilStopped, stopSignal } from './signals.ts';

const ASK_MS = 3000;
const text = { type: 'string' } as const;
const texts = { type: 'string', multiple: true } as const;

/** For Cluster API's hook. */
export async function retireForHook(args: string[]): Promise<void> {
  const { root, member, restoreAfterMs } = hookOptionsIn(args);
  const tls = await etcdTlsIn(root);
  const askMember = (): Promise<MemberState> => stateOf(member, tls);
  await retireApiServer({ root, restoreAfterMs, askMember, now: Date.now, say }, stopSignal());
}

function hookOptionsIn(args: string[]): { root: string; member: string; restoreAfterMs: number } {
  try {
    const { values } = parseArgs({ args, options: { root: text, member: text, 'restore-after': text } });
    const restoreAfterMs = parseDuration(values['restore-after'] ?? '');
    if (values.root && values.member && restoreAfterMs)
      return { root: values.root, member: values.member, restoreAfterMs };
  } catch (error) {
    throw new InputError(`retire-apiserver: ${causeOf(error)}`);
  }
  throw new InputError('retire-apiserver needs --root DIR, --member URL and --restore-after DURATION');
}

export async function installHelper([root, pod]: string[]): Promise<void> {
  if (!root || !pod) throw new InputError('install-helper needs a folder and a pod');
  await installStaticHelper(root, pod);
}

/** For `interlock retire`. */
export async function retireUntilRestored(args: string[]): Promise<void> {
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
      askPeers: () => Promise.any(peer.map(ask)).catch(failed('cannot read the Node')),
      isServed: async () => address === undefined || (await ask(address).catch(failed(address))) !== undefined,
      handOver: async () => member === undefined || (await handOver(root, member, heir).catch(failed('etcd'))) === true,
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
  if ((await stateOf(member, tls)) !== 'leader') return true;
  for (const heir of heirs) {
    const status = await askEtcd(heir, tls, (etcd, signal) => etcd.status(signal)).catch(failed(heir));
    if (!status) continue;
    await askEtcd(member, tls, (etcd, signal) => etcd.moveLeader(status.memberId, signal));
    say(`moved etcd leadership to ${heir}`);
    break;
  }
  return false;
}

async function etcdTlsIn(root: string): Promise<EtcdTls> {
  const files = ['ca.crt', 'healthcheck-client.crt', 'healthcheck-client.key'];
  const [ca, cert, key] = await Promise.all(files.map((file) => readFile(join(root, 'pki/etcd', file))));
  return { ca, cert, key };
}

function stateOf(member: string, tls: EtcdTls): Promise<MemberState> {
  return askEtcd(member, tls, (etcd, signal) => etcd.status(signal)).then(
    ({ leader, memberId }) => (leader === memberId ? 'leader' : 'follower'),
    () => 'silent',
  );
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
  return (error) => void say(`${what}: ${causeOf(error)}`);
}

function say(line: string): void {
  process.stdout.write(`${line}\n`);
}
