import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { sleep, until } from '../../lab/cluster/index.ts';
import { ALL_TESTS } from '../support/slow.ts';
import { hostWithoutReplica, useCluster } from './support.ts';

const cluster = useCluster();

const FAULTS = {
  'its member stopped': async (host) => {
    host.stopStaticPod('etcd');
    await until('etcd to end', async () => (await host.processes('etcd')).length === 0, 60_000);
  },
  'its link cut': (host) => host.cutLink(),
};

afterEach(() => cluster.recover());

describe.runIf(ALL_TESTS).each([
  ['no etcd certificate', async () => ({})],
  ['an etcd certificate', () => cluster.guard.etcdCertificate()],
])('with %s', (_, values) => {
  beforeAll(async () => cluster.guard.install(await values()));

  test.each(Object.keys(FAULTS))('a cordon is refused a second after another host has %s', async (fault) => {
    const broken = await hostWithoutReplica(cluster);
    const [via, other] = cluster.controlPlane.filter((host) => host !== broken).map(({ name }) => name);
    const cordon = async (...flags) => (await cluster.kubectl(['cordon', other, ...flags], { via })).stderr;
    await until('a cordon to be allowed', async () => (await cordon('--dry-run=server')) === '', 90_000);

    await FAULTS[fault](broken);
    await sleep(1000);

    // kubectl exits 0 whether or not a cordon was refused.
    expect(await cordon()).toMatch(new RegExp(`denied the request.*${broken.name}`, 's'));
    expect((await cluster.apiAt(via).get('Node', other)).spec.unschedulable).toBeUndefined();
  });
});
