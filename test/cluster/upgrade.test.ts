import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { outputOf, run, until } from '../../lab/cluster/index.ts';
import { INSIDE, PRODUCT_REPOSITORY } from '../../lab/cluster/layout.ts';
import { rollingUpdate } from '../../lab/cluster/maintenance.ts';
import { deployForTest, useCluster } from './support.ts';

const cluster = useCluster();
const NAME = 'kube-interlock';

async function installReleased() {
  await cluster.guard.uninstall();
  await Promise.all(cluster.hosts.map((host) => host.importImage(join(INSIDE.released, 'image.tar'))));
  const image = `image.repository=${PRODUCT_REPOSITORY},image.tag=${readFileSync(join(INSIDE.released, 'tag'), 'utf8')}`;
  const chart = join(INSIDE.released, 'manifests', 'chart');
  outputOf(await run('helm', ['install', NAME, chart, '--namespace', NAME, '--set-string', image, '--wait']));
}

async function decisionsOn(app) {
  const printed = outputOf(await cluster.interlock(['audit', '--object', `pod/${app.name}`, '-o', 'json']));
  return JSON.parse(printed).decisions.map(({ firstAt, action, object }) => `${firstAt} ${action} ${object}`);
}

async function leftBehind() {
  const own = 'pods,deployments,jobs,services,configmaps,secrets,leases,roles,rolebindings,serviceaccounts,pdb,netpol';
  const wide =
    'clusterroles,clusterrolebindings,roles,rolebindings,priorityclasses,leases,validatingwebhookconfigurations,mutatingwebhookconfigurations';
  const names = async (...args) => (await cluster.must(['get', ...args, '-o', 'name'])).split('\n').filter(Boolean);
  return [
    ...(await names(own, '-n', NAME)).filter((name) => !/\/(kube-root-ca\.crt|default)$/.test(name)),
    ...(await names(wide, '-A')).filter((name) => name.includes(NAME)),
  ];
}

test.runIf(process.env.CLUSTER_RELEASED)(
  'helm upgrade in the middle of a drain loses no request, hold or record, and helm uninstall leaves nothing',
  { timeout: 420_000 },
  async () => {
    await installReleased();
    const app = await deployForTest(cluster, { name: 'web', protect: false });
    const annotate = (annotation) =>
      cluster.must(['annotate', '--overwrite', '-n', app.name, `service/${app.name}`, annotation]);
    await annotate('kube-interlock.dev/protect=true');
    await until(
      'pods with the readiness gate of that release',
      async () => {
        await rollingUpdate(cluster, [app]);
        return (await app.pods()).every(({ spec }) => spec.readinessGates);
      },
      120_000,
    );
    // It settles for long enough that the new replicas have to finish the hold.
    await annotate('kube-interlock.dev/settle=60s');
    const client = await cluster.client('w-2');
    await until('it to answer', () => client.call(app.stream()));
    const traffic = await client.load(app.stream('new'));
    const holds = async () =>
      (await app.pods()).flatMap(({ metadata }) =>
        JSON.parse(metadata.annotations?.['kube-interlock.dev/hold'] ?? '[]'),
      );

    onTestFinished(() => cluster.must(['uncordon', 'w-1']));
    const drain = cluster.kubectl(['drain', 'w-1', '--ignore-daemonsets', '--timeout=110s']);
    const { uid, since } = await until('a hold', async () => (await holds())[0]);
    await until('its record', async () => (await decisionsOn(app)).some((line) => line.includes(' evict ')));
    const recorded = await decisionsOn(app);

    await cluster.guard.install();
    const images = (await cluster.guard.replicas()).map(({ spec }) => spec.containers[0].image);
    expect(images).toEqual([cluster.guard.image, cluster.guard.image]);
    expect(await holds()).toMatchObject([{ uid, since }]);
    expect(await drain).toMatchObject({ code: 0 });
    const { sent, failures } = await traffic.stop();
    expect([sent > 2000, failures]).toEqual([true, []]);
    expect(await decisionsOn(app)).toEqual(expect.arrayContaining(recorded));

    expect(await leftBehind()).not.toEqual([]);
    await cluster.guard.uninstall();
    await expect.poll(leftBehind, { timeout: 60_000, interval: 1000 }).toEqual([]);
  },
);
