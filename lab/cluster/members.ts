// What an administrator, or an accident, does to the etcd member of a host.
import { randomBytes } from 'node:crypto';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { skipEntries } from '../diverge.ts';
import { outputOf } from '../process.ts';
import { until } from '../wait.ts';
import type { Cluster } from './cluster.ts';
import { joinConfig, KUBEADM_CONFIG } from './host-files.ts';
import type { Host } from './host.ts';

const PKI = '/etc/kubernetes/pki';
/** What `kubeadm join` cannot make for itself. */
const SHARED_KEYS = ['ca', 'front-proxy-ca', 'etcd/ca']
  .flatMap((name) => [`${name}.crt`, `${name}.key`])
  .concat('sa.key', 'sa.pub');
const MANIFEST = '/etc/kubernetes/manifests/etcd.yaml';
const SKIPPED_ENTRIES = 60;

function survivorOf(cluster: Cluster, host: Host): Host {
  const survivor = cluster.controlPlane.find(({ name }) => name !== host.name);
  if (!survivor) throw new Error('There is no other control-plane host.');
  return survivor;
}

/** Runs etcdctl in another host's etcd pod. etcd refuses a change of membership for some seconds after the last. */
function etcdctl(cluster: Cluster, beside: Host, ...words: string[]): Promise<string> {
  const { name } = survivorOf(cluster, beside);
  const tls = [`--cacert=${PKI}/etcd/ca.crt`, `--cert=${PKI}/etcd/peer.crt`, `--key=${PKI}/etcd/peer.key`];
  const exec = ['exec', '--namespace=kube-system', `etcd-${name}`, '--', 'etcdctl', ...tls, ...words];
  return until(`etcdctl ${words.join(' ')}`, () => cluster.must(exec, { via: name }), 60_000);
}

export async function removeMember(cluster: Cluster, host: Host): Promise<void> {
  const lines = (await etcdctl(cluster, host, 'member', 'list')).split('\n');
  const id = lines.find((line) => line.includes(`//${host.address}:`))?.split(',')[0];
  if (id) await etcdctl(cluster, host, 'member', 'remove', id);
}

/** Removes what is left of a host, and joins a new one of the same name and address. */
export async function replaceHost(cluster: Cluster, host: Host): Promise<void> {
  const survivor = survivorOf(cluster, host);
  await host.stop();
  await removeMember(cluster, host);
  const deletion = ['delete', 'node', host.name, '--ignore-not-found'];
  await until(
    'the Node to be deleted',
    async () => (await cluster.kubectl(deletion, { via: survivor.name })).code === 0,
    90_000,
  );
  await joinAnew(cluster, host);
}

/** Wipes a host that is powered off, and joins it to the control plane. */
export async function joinAnew(cluster: Cluster, host: Host): Promise<void> {
  const survivor = survivorOf(cluster, host);
  for (const path of ['/etc/kubernetes', '/var/lib/etcd', '/var/lib/kubelet']) {
    rmSync(host.path(path), { recursive: true, force: true });
  }
  for (const file of SHARED_KEYS) cpSync(survivor.path(`${PKI}/${file}`), host.path(`${PKI}/${file}`));
  const token = `${randomBytes(3).toString('hex')}.${randomBytes(8).toString('hex')}`;
  await until('a token', async () => outputOf(await survivor.run(['kubeadm', 'token', 'create', token])));
  host.write(KUBEADM_CONFIG, joinConfig(host.name, { token }));
  await host.start();
  await host.kubeadm('join');
}

/** Its member skips some writes, and passes every health check afterwards. */
export async function divergeMember(cluster: Cluster, host: Host): Promise<void> {
  host.stopStaticPod('etcd');
  await until('etcd to end', async () => (await host.processes('etcd')).length === 0, 60_000);
  await host.stop();
  const api = cluster.apiAt(survivorOf(cluster, host).name);
  skipEntries(host.path('/var/lib/etcd'), SKIPPED_ENTRIES);
  for (let value = 0; value <= SKIPPED_ENTRIES; value++) {
    const metadata = { name: 'diverged', namespace: 'default' };
    await api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { value: String(value) } });
  }
  await host.repair();
}

/** Its member is wiped and added again, with the manifest that `kubeadm upgrade` leaves. It founds an empty cluster. */
export async function refoundMember(cluster: Cluster, host: Host): Promise<void> {
  const peerUrl = `https://${host.address}:2380`;
  await host.stop();
  await removeMember(cluster, host);
  await etcdctl(cluster, host, 'member', 'add', host.name, `--peer-urls=${peerUrl}`);
  rmSync(host.path('/var/lib/etcd/member'), { recursive: true });
  const manifest = readFileSync(host.path(MANIFEST), 'utf8')
    .replace(/--initial-cluster=.*/, `--initial-cluster=${host.name}=${peerUrl}`)
    .replace(/^.*--initial-cluster-state=.*\n/m, '');
  host.write(MANIFEST, manifest);
  await host.start();
}
