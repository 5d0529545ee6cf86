// What the installer and the helper run on a host.
import { access, constants, readFile } from 'node:fs/promises';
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
import type { Node } from '../../../kube/objects/hosts.ts';
import { keepBorrowing } from './borrow-helper.ts';
import { borrowingOf } from './borrowed.ts';
import { BOOT_ID_FILE } from './helper-pod.ts';
import type { HelperOptions } from './helper-options.ts';
import { installHelper, keepRetired } from './helper.ts';
import { ApiServerManifest, ETCD_SERVERS } from './manifest.ts';
import { retiredOf } from './retired.ts';
import { takeCharge } from './succession.ts';

const ASK_MS = 3000;
const text = { type: 'string' } as const;
const texts = { type: 'string', multiple: true } as const;

export async function runInstaller([root, pod]: string[]): Promise<void> {
  if (!root || !pod) throw new InputError('install-helper needs a folder and a pod');
  await installHelper(root, pod);
}

/** Fails as the helper would, if the host lacks something that it needs. */
export async function runTrial([root, name]: string[]): Promise<void> {
  if (!root || !name) throw new InputError('try-helper needs a folder and a Node');
  await access(join(root, 'manifests'), constants.W_OK);
  await new ApiServerManifest(root).flag(ETCD_SERVERS);
  await getObject(connect(root), 'Node', { namespace: '', name });
}

export async function runHelper(args: string[]): Promise<void> {
  const ofHost = { root: text, node: text, peer: texts, heir: texts, member: text, address: text };
  const { values } = parseArgs({ args, options: { ...ofHost, borrow: text, server: text, flag: texts } });
  const { root, node: name, peer = [], heir = [], member, address, borrow, server, flag = [] } = values;
  if (!root || !name) throw new InputError('keep-retired needs --root DIR and --node NAME');
  const stopping = stopSignal();
  // Nothing here may fail: this helper is the server's way back.
  let connected: KubeClient | undefined;
  const client = (): KubeClient => (connected ??= connect(root));
  const ask = async (at: string): Promise<number> => {
    const node = await getObject(client(), 'Node', { namespace: '', name }, { server: at, timeoutMs: ASK_MS });
    const until = borrow === undefined ? retiredOf(node)?.until : borrowingUntil(node);
    return until === undefined ? 0 : Date.parse(until);
  };
  const isReady = async (): Promise<boolean> => {
    await client().text('/readyz', { server, timeoutMs: ASK_MS });
    return true;
  };
  const charge = await takeCharge(root, stopping);
  const options: HelperOptions = {
    root,
    bootId: await readFile(BOOT_ID_FILE, 'utf8'),
    askPeers: () => Promise.any(peer.map(ask)).catch(failed('cannot read the Node')),
    isServed: async () => address === undefined || (await ask(address).catch(failed(address))) !== undefined,
    handOver: async () => member === undefined || (await handOver(root, member, heir).catch(failed('etcd'))) === true,
    isMemberRemoved: async () =>
      member !== undefined && (await isRemoved(root, member, heir).catch(failed('etcd'))) === true,
    trial: server === undefined ? undefined : { flags: flagsIn(flag), isReady: () => isReady().catch(() => false) },
    members:
      member && heir.length > 0
        ? { others: heir.join(), isOwnUp: () => isUp(root, member).catch(() => false) }
        : undefined,
    hasSuccessor: () => charge.hasSuccessor(),
    now: () => connected?.now() ?? Date.now(),
    say,
  };
  await (borrow === undefined ? keepRetired(options, stopping) : keepBorrowing(options, borrow, stopping));
  charge.resign();
  connected?.close();
  // The kubelet would start it again.
  await untilStopped(stopping);
}

/** With the least that the host has which may read a Node. */
function connect(root: string): KubeClient {
  return new KubeClient(findCluster({ kubeconfig: join(root, 'scheduler.conf') }, {}).kubeConfig);
}

/** An uncordon ends it too. */
function borrowingUntil(node: Node | undefined): string | undefined {
  return node?.spec.unschedulable ? borrowingOf(node)?.until : undefined;
}

/** Each word is NAME=VALUE. */
function flagsIn(words: readonly string[]): Record<string, string> {
  const flags: Record<string, string> = {};
  for (const word of words) {
    const at = word.indexOf('=');
    flags[word.slice(0, at)] = word.slice(at + 1);
  }
  return flags;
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

async function isUp(root: string, member: string): Promise<boolean> {
  const { leader } = await askEtcd(member, await etcdTlsIn(root), (etcd, signal) => etcd.status(signal));
  return Boolean(leader);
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
