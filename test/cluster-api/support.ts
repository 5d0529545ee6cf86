import { beforeEach, expect } from 'vitest';
import { underApiTraffic } from '../../lab/cluster/api-traffic.ts';
import { Management } from '../../lab/cluster/capi/management.ts';
import { quorumLossesDuring } from '../../lab/cluster/capi/quorum.ts';

export const HOOK = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kube-interlock';
export const BLOCK_MOVE = 'clusterctl.cluster.x-k8s.io/block-move';
export const OLD = { version: 'v1.33.4', shutdownDelay: '10s' };

/** The management cluster, with its guard running. A failed test shows its state. */
export function useManagement() {
  const management = new Management();
  beforeEach(({ onTestFailed }) => onTestFailed(async () => console.error(await management.diagnostics()), 60_000));
  return management;
}

export const isHooked = ({ metadata }) => HOOK in (metadata.annotations ?? {});
export const progressOf = ({ metadata }) => metadata.annotations?.['kube-interlock.dev/retirement'] ?? '';

export async function withQuorumKept(cluster, work) {
  expect(await quorumLossesDuring(cluster, work)).toEqual([]);
}

/** Upgrades to 1.34 under reads and writes, and prints the failures. */
export async function upgradeUnderTraffic(cluster, title) {
  const before = await cluster.machines();
  const startedAt = Date.now();
  const streams = ['service', 'haproxy', 'serviceKept', 'haproxyKept'];
  const results = await underApiTraffic(cluster, cluster.worker, streams, async () => {
    await cluster.upgrade('v1.34.3');
    await cluster.untilSettled(before);
  });
  const all = Object.values(results);
  const cells = all.map(({ failed, sent }) => `${failed} of ${sent.toLocaleString('en')}`);
  const lost = all.reduce((sum, result) => sum + result.lost, 0);
  console.log(`| ${title} | ${cells.join(' | ')} | ${lost} | ${Math.round((Date.now() - startedAt) / 1000)} s |`);
  const failures = Object.entries(results).flatMap(([stream, { failures, startedAt }]) =>
    failures.map(({ atMs, error }) => `${new Date(startedAt + atMs).toISOString()} ${stream} ${error}`),
  );
  if (failures.length > 0) console.log(failures.slice(0, 20).join('\n'));

  const nodes = await cluster.api.list('Node', { labelSelector: 'node-role.kubernetes.io/control-plane' });
  const versions = nodes.map(({ status }) => status.nodeInfo.kubeletVersion);
  expect(versions.filter((version) => version.startsWith('v1.34.'))).toHaveLength(before.length);
  expect(lost).toBe(0);
  return failures;
}

/** etcd fails a read that is in flight as its leadership moves, with or without a guard. */
export const avoidable = (failures) => failures.filter((failure) => !/ GET: .*leader changed/.test(failure));
