import { readFileSync } from 'node:fs';
import { beforeAll, beforeEach, onTestFinished } from 'vitest';
import { Comparison } from '../../lab/cluster/compare.ts';
import { Cluster } from '../../lab/cluster/index.ts';

/** The one cluster, whole and with the default install when the file begins. A failed test shows its state. */
export function useCluster() {
  const cluster = new Cluster();
  beforeAll(async () => {
    await cluster.recover();
    await cluster.guard.install();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(async () => console.error(await cluster.diagnostics()), 60_000));
  return cluster;
}

/** An application that lasts for the running test. */
export async function deployForTest(cluster, options) {
  const app = await cluster.deploy({ ...options, name: `${options.name}-${crypto.randomUUID().slice(0, 4)}` });
  onTestFinished(() => app.remove());
  return app;
}

export async function compareForTest(cluster, arms, options) {
  const comparison = await Comparison.deploy(cluster, arms, options);
  onTestFinished(() => comparison.remove());
  return comparison;
}

/** The errors and warnings of `interlock check`, but for this one: kubeadm leaves both CoreDNS pods on the first host. */
export async function problems(cluster, ...flags) {
  const { stdout } = await cluster.interlock(['check', '-o', 'json', ...flags]);
  const dnsOnOneHost = /^all 2 ready backends of Service kube-system\/kube-dns are on /;
  return JSON.parse(stdout).findings.filter(
    ({ severity, message }) => severity !== 'info' && !dnsOnOneHost.test(message),
  );
}

/** A replica on a host that is lost stays in its Service for most of a minute, and calls to it fail open. */
export async function hostWithoutReplica(cluster) {
  const taken = (await cluster.guard.replicas()).map((pod) => pod.spec.nodeName);
  return cluster.controlPlane.find(({ name }) => !taken.includes(name));
}

export const manifestOf = (host, pod = 'kube-apiserver') =>
  readFileSync(host.path(`/etc/kubernetes/manifests/${pod}.yaml`), 'utf8');

/** Of the API server's process, whatever its manifest says. */
export async function etcdServersOf(host) {
  const { stdout } = await host.run(['pgrep', '--list-full', '--exact', 'kube-apiserver']);
  return /--etcd-servers=(\S+)/.exec(stdout)?.[1];
}
