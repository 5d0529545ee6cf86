// The default install against a lost host and a member that has gone wrong, with no certificate for etcd.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { Balancer, sleep, until } from '../../lab/cluster/index.ts';
import { INSIDE } from '../../lab/cluster/layout.ts';
import { divergeMember, refoundMember, replaceHost } from '../../lab/cluster/members.ts';
import { ALL_TESTS, slow } from '../support/slow.ts';
import { hostWithoutReplica, problems, useCluster } from './support.ts';

const cluster = useCluster();
const HOME = 'kube-interlock';
const TIMEOUT = { timeout: 600_000 };
const READER = { apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name: 'reader' };

/** The host that a test has broken for good. */
let broken;
async function replaceBroken() {
  if (broken) await replaceHost(cluster, broken);
  broken = undefined;
  await cluster.recover();
  await cluster.guard.revive();
}
afterEach(replaceBroken, 400_000);

const othersThan = (host) => cluster.controlPlane.map(({ name }) => name).filter((name) => name !== host.name);
const drain = (name, timeout, options) =>
  cluster.kubectl(['drain', name, '--ignore-daemonsets', `--timeout=${timeout}`], options);

/** Asks twice a second to evict each of these hosts' guard pods, and resolves with how often each status came. */
async function evictFor(ms, pods, hosts) {
  const answers = [];
  for (const deadline = Date.now() + ms; Date.now() < deadline; await sleep(500)) {
    for (const host of hosts) {
      const answer = cluster.apiAt(host).evict(`${HOME}/${pods.get(host).metadata.name}`);
      answers.push(answer.then(({ status }) => status, String));
    }
  }
  const counts = {};
  for (const status of await Promise.all(answers)) counts[status] = (counts[status] ?? 0) + 1;
  console.log(`evictions in ${ms / 1000} s, by status:`, counts);
  return counts;
}
const onlyRefusals = { 429: expect.any(Number) };

/** Flags for a user who has the chart's read-only role, and so may not use `exec`. */
function asReader() {
  const file = `${INSIDE.state}/reader.conf`;
  writeFileSync(file, readFileSync(INSIDE.kubeconfig, 'utf8').replace(/^ {2}user:\n/m, '$&    as: reader\n'));
  return ['--kubeconfig', file];
}

async function verdictOn(node, flags) {
  const { stdout, stderr } = await cluster.interlock(['can-remove', `node/${node}`, '-o', 'json', ...flags]);
  return stdout ? JSON.parse(stdout).verdict : stderr;
}

async function namedByGuard(host, via) {
  const api = cluster.apiAt(via);
  const events = await api.list('Event', { namespace: 'default', fieldSelector: `involvedObject.name=${host.name}` });
  const node = await api.get('Node', host.name);
  return events.some(
    ({ message, involvedObject }) =>
      involvedObject.uid === node.metadata.uid && /different data|another cluster/.test(message),
  );
}

describe.each([
  ["with the chart's defaults", {}, () => []],
  ...(ALL_TESTS ? [['with no right to exec', { etcd: { exec: false }, readers: [READER] }, asReader]] : []),
])('%s', (_, values, flagsOf) => {
  const mayExec = values.etcd === undefined;
  beforeEach(async () => {
    await cluster.guard.install(values);
    await cluster.guard.untilHostsGuarded();
    const record = async () => (await cluster.api.get('ConfigMap', `${HOME}/${HOME}-etcd`)).data['members.json'];
    await until('its record', async () => JSON.parse(await record()).source === (mayExec ? 'etcd' : 'seen'), 180_000);
  });

  test(
    "the leading replica's host loses power, and no other is drained until it has been replaced",
    TIMEOUT,
    async () => {
      const pods = await cluster.guard.guardPods();
      broken = cluster.host(await until('a leader', () => cluster.guard.leaderHost()));
      const others = othersThan(broken);
      const [via] = others;

      await broken.stop();
      await sleep(5000);
      // Calls to the dead replica fail open for the first minute.
      expect(await evictFor(ALL_TESTS ? 120_000 : 60_000, pods, others)).toEqual(onlyRefusals);
      await cluster.guard.kill(via);
      expect(await evictFor(10_000, pods, others)).toEqual(onlyRefusals);
      await cluster.must(['delete', 'node', broken.name], { via });
      expect(await evictFor(10_000, pods, others)).toEqual(onlyRefusals);

      // A guard that starts afresh still counts the voter, once its pods have gone too.
      await cluster.guard.revive();
      await until(
        'its pods to go',
        async () => !(await cluster.api.get('Pod', `kube-system/etcd-${broken.name}`)),
        120_000,
      );
      expect(await drain(via, '25s')).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(new RegExp(`etcd-quorum.*${broken.name}`, 's')),
      });
      expect(await verdictOn(via, flagsOf())).toBe(mayExec ? 'deny' : 'unknown');

      await replaceBroken();
      expect(await drain(via, '90s')).toMatchObject({ code: 0 });
    },
  );

  slow.each([
    ['has diverged', divergeMember],
    ['has founded a cluster of its own', refoundMember],
  ])('a member that %s is named, and the good ones stay', TIMEOUT, async (_, spoil) => {
    broken = await hostWithoutReplica(cluster);
    const [via, other] = othersThan(broken);
    await spoil(cluster, broken);
    const isUp = async () => [200, 403].includes((await cluster.apiAt(broken.name).request('GET', '/readyz')).status);
    await until('its API server', isUp, 120_000);
    // The balancer takes it back.
    await sleep(6000);

    // Each run may be sent to another API server.
    for (let run = 0; run < 6; run++) {
      expect(await verdictOn(other, flagsOf())).toMatch(/^(deny|unknown)$/);
      if (!mayExec) continue;
      expect(await problems(cluster)).toContainEqual(
        expect.objectContaining({ rule: 'etcd-divergence', severity: 'error', object: `node/${broken.name}` }),
      );
    }
    if (mayExec) await until('the guard to name it', () => namedByGuard(broken, via), 60_000);
    expect(await drain(other, '8s', { via })).toMatchObject({ code: 1, stderr: expect.stringContaining(broken.name) });
  });
});

slow(
  'a member and an API server that restart, as in an upgrade, are no error and get no destructive advice',
  async () => {
    await cluster.guard.install();
    const host = await hostWithoutReplica(cluster);
    const [via, other] = othersThan(host);
    // Each kubelet that uses this host's API server goes silent with the member, and `check` rightly reports the Services
    // that lose their backends. So no backend stays on the host, and no other kubelet stays connected to it.
    expect(await drain(host.name, '90s')).toMatchObject({ code: 0 });
    await cluster.must(['uncordon', host.name]);
    await cluster.guard.untilHostsGuarded();
    await Balancer.serveApiFrom([via, other]);
    onTestFinished(() => Balancer.serveApiFrom());
    const kubeconfig = `${INSIDE.state}/via.conf`;
    writeFileSync(
      kubeconfig,
      readFileSync(INSIDE.kubeconfig, 'utf8').replace(/server: .*/, `server: ${cluster.apiAt(via).server}`),
    );
    const said = [];
    for (const pod of ['etcd', 'kube-apiserver']) {
      const file = `/etc/kubernetes/manifests/${pod}.yaml`;
      const [before] = await host.processes(pod);
      host.write(
        file,
        readFileSync(host.path(file), 'utf8').replace(
          /^ {2}annotations:\n( {4}restarted: .*\n)?/m,
          `  annotations:\n    restarted: "${Date.now()}"\n`,
        ),
      );
      for (let after = 0; after < 4; after += Number(![undefined, before].includes((await host.processes(pod))[0]))) {
        const check = await cluster.interlock(['check', '--kubeconfig', kubeconfig]);
        expect(check.code, check.stdout).toBe(0);
        said.push(check.stdout, (await cluster.kubectl(['cordon', other, '--dry-run=server'], { via })).stderr);
      }
    }
    console.log(
      `${said.length / 2} runs of check, ${said.filter((text) => text.includes('only restarting')).length} answers saw the restart`,
    );
    expect(said.join()).not.toMatch(/member remove|mv \/etc/);
  },
);
