// From kubeadm's defaults, in this order. CI prepares one host and restarts two Nodes; CLUSTER_TESTS=all runs the guides whole.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { setApiServerFlags } from '../../../lab/cluster/flags.ts';
import { deployWorkloads } from '../../../lab/cluster/full-load.ts';
import { blocksOf, paste, pasteUnderLoad } from '../../../lab/cluster/guide.ts';
import { sleep, until } from '../../../lab/cluster/index.ts';
import { rebootLikeKured } from '../../../lab/cluster/kured.ts';
import { INSIDE } from '../../../lab/cluster/layout.ts';
import { joinAnew } from '../../../lab/cluster/members.ts';
import { LOGIN_FLAGS, servePrivately } from '../../../lab/cluster/private-registry.ts';
import { ALL_TESTS } from '../../support/slow.ts';
import { etcdServersOf, manifestOf, problems, useCluster } from '../support.ts';

const cluster = useCluster();
const OWN_MEMBER = 'https://127.0.0.1:2379';
const FLAGS = { 'shutdown-delay-duration': '10s', 'enable-aggregator-routing': 'true' };
const PATCH = 'examples/patch-and-reboot.sh';
let apps;

beforeAll(async () => {
  apps = await deployWorkloads(cluster);
});

const only = (...names) => `--selector 'kubernetes.io/hostname in (${names})'`;
const bootIds = async () => (await cluster.api.list('Node')).map(({ status }) => status.nodeInfo.bootID);

async function expectNothingLeft() {
  const nodes = await cluster.api.list('Node');
  const marks = nodes.map(({ metadata, spec }) => JSON.stringify([metadata.annotations, spec]));
  expect(marks.filter((mark) => /kube-interlock\.dev\/(roll|retired|borrowing)|unschedulable":/.test(mark))).toEqual(
    [],
  );
  expect(await cluster.api.get('ConfigMap', 'kube-system/kube-interlock-roll')).toBeUndefined();
  for (const host of cluster.controlPlane) {
    const files = ['', '/manifests'].flatMap((folder) => readdirSync(host.path(`/etc/kubernetes${folder}`)));
    expect(files.filter((file) => /interlock|retired|previous/.test(file))).toEqual([]);
    expect(await etcdServersOf(host)).toBe(OWN_MEMBER);
  }
}

test('prepare changes nothing if the helper cannot start, and otherwise only adds its flags', async () => {
  const unprepared = ALL_TESTS ? cluster.controlPlane : [cluster.host('cp-1')];
  await setApiServerFlags(cluster, cluster.controlPlane.slice(unprepared.length), FLAGS);
  const before = unprepared.map((host) => manifestOf(host));
  const refused = await cluster.interlock(['prepare', '--yes', '--image', 'localhost/Absent']);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('the helper cannot start on cp-1') });
  expect(unprepared.map((host) => manifestOf(host))).toEqual(before);

  const { code, stdout } = await pasteUnderLoad(cluster, apps, blocksOf('upgrade.md')[0]);

  expect(code, stdout).toBe(0);
  const added = '    - --shutdown-delay-duration=10s\n    - --enable-aggregator-routing=true\n';
  expect(unprepared.map((host) => manifestOf(host).split(added))).toEqual(
    before.map((manifest) => manifest.split(/(?= {4}image: )/)),
  );
  expect((await cluster.interlock(['prepare'])).stdout).toContain('lacks nothing');
  await expectNothingLeft();
});

test('roll restarts Nodes, and no client notices', async () => {
  const before = await bootIds();
  const [wholeCluster, stepByStep] = blocksOf('patch.md');
  // The plan takes etcd's leader last.
  const [follower] = JSON.parse((await cluster.interlock(['plan', '-o', 'json'])).stdout).waves[0].nodes;
  const two = `kubectl interlock roll ${only(follower, 'w-1')} -- ${PATCH}\n`;
  const { code, stdout, noticed } = await pasteUnderLoad(cluster, apps, ALL_TESTS ? wholeCluster : two);

  expect(code, stdout).toBe(0);
  expect(noticed).toEqual([]);
  expect((await bootIds()).filter((id) => !before.includes(id))).toHaveLength(ALL_TESTS ? 5 : 2);
  if (ALL_TESTS) expect(await paste(stepByStep)).toMatchObject({ code: 0 });
  await expectNothingLeft();
});

/** Kills `roll` at the first line of a kind that it has not printed before. Resolves with its exit code otherwise. */
async function rollUntilNewStep(args, seen) {
  const env = { ...process.env, PATH: `${INSIDE.standIns}:${process.env.PATH}` };
  const roll = spawn('bash', ['-c', `exec interlock roll --no-probe ${args}`], { env, stdio: ['ignore', 1, 'pipe'] });
  const exited = once(roll, 'exit');
  for await (const line of createInterface(roll.stderr)) {
    const step =
      /^(?:waiting \S+ )?((?:cp|w)-\d: (?:draining|retiring|pointing|running|restoring|done|giving|\S+ to restart))/.exec(
        line,
      );
    if (!step || seen.has(step[1])) continue;
    seen.add(step[1]);
    roll.kill('SIGKILL');
    break;
  }
  return (await exited)[0];
}

describe.runIf(ALL_TESTS)('on demand', () => {
  test("prepare brings a private image to the host with the guard's pull secret, and refuses without", async () => {
    const host = cluster.host('cp-2');
    await setApiServerFlags(cluster, [host], { 'shutdown-delay-duration': undefined });
    const before = manifestOf(host);
    const image = await servePrivately(host, cluster.guard.image);
    const prepare = () => paste(`interlock prepare --yes --image ${image}`);

    const refused = await prepare();
    expect([refused.code, refused.stdout]).toEqual([1, expect.stringContaining('the helper cannot start on cp-2')]);
    expect(manifestOf(host)).toBe(before);

    await cluster.must(['create', 'secret', 'docker-registry', 'login', '-n', cluster.guard.namespace, ...LOGIN_FLAGS]);
    await cluster.guard.install({ imagePullSecrets: [{ name: 'login' }] });
    onTestFinished(() => cluster.guard.install(), 180_000);
    const { code, stdout } = await prepare();

    expect(code, stdout).toBe(0);
    expect(manifestOf(host)).toContain('--shutdown-delay-duration=10s');
    expect(await cluster.must(['get', 'pods', '--all-namespaces'])).not.toMatch(/kube-interlock-(pull|trial)-/);
    await expectNothingLeft();
  });

  test('killed after each step, on a host and on a worker, it finishes when run again', async () => {
    const seen = new Set();
    let code = null;
    while (code === null) code = await rollUntilNewStep(`${only('cp-2', 'w-1')} -- ${PATCH}`, seen);

    expect(code).toBe(0);
    for (const node of ['cp-2', 'w-1']) {
      const steps = ['draining', 'retiring', 'running', 'restoring', 'done'].map((step) => `${node}: ${step}`);
      expect([...seen]).toEqual(expect.arrayContaining(steps));
    }
    await expectNothingLeft();
  });

  test('a command that fails, and a host that never returns, each stop it with quorum kept', async () => {
    const failed = await paste('interlock roll --no-probe -- false');
    expect(failed.code).toBe(1);
    const [, name] = /Stopped: (cp-\d): "false" exited with 1\n\1 is cordoned.* It is retired/.exec(failed.stdout);
    expect((await cluster.interlock(['check'])).stdout).toContain(`restore node/${name}`);

    const powerOff = `sh -c 'ssh $0 sudo systemctl poweroff'`;
    const lost = await paste(`interlock roll --no-probe --reboot-wait 10s --timeout 20s -- ${powerOff}`);
    expect([lost.code, lost.stdout]).toEqual([1, expect.stringMatching(`Stopped: ${name}: gave up after 20s`)]);
    const cordoned = (await cluster.api.list('Node')).filter(({ spec }) => spec.unschedulable);
    expect(cordoned.map(({ metadata }) => metadata.name)).toEqual([name]);
    await cluster.must(['create', 'configmap', 'quorum-is-kept']);

    await cluster.host(name).start();
    const giveUp = lost.stdout.match(/^kubectl interlock .*$/gm).join('\n');
    expect(await paste(giveUp)).toMatchObject({ code: 0 });
    await expectNothingLeft();
  });

  test('in place, the host goes back to its own member after a command that fails, and after roll has died', async () => {
    const showAndFail = `sh -c 'ssh $0 pgrep -a kube-apiserver; exit 3'`;
    const failed = await paste(`interlock roll --in-place --no-probe -- ${showAndFail}`);
    expect([failed.code, failed.stdout]).toEqual([1, expect.stringMatching(/--etcd-servers=https:\/\/198\S+,https/)]);
    const host = cluster.host(/Stopped: (cp-\d)/.exec(failed.stdout)[1]);
    await until('its own member', async () => (await etcdServersOf(host)) === OWN_MEMBER, 90_000);

    await paste(`interlock roll --in-place --no-probe -- sh -c 'kill -9 $PPID'`);
    expect(await etcdServersOf(host)).not.toBe(OWN_MEMBER);
    await until('its own member', async () => (await etcdServersOf(host)) === OWN_MEMBER, 180_000);
  });

  test('that roll goes on to renew the certificates, which rewrites no manifest, and no client notices', async () => {
    const manifests = cluster.controlPlane.map((host) => manifestOf(host));
    const certificates = () =>
      cluster.controlPlane.map((host) => readFileSync(host.path('/etc/kubernetes/pki/apiserver.crt'), 'utf8'));
    const before = certificates();
    const { code, stdout, noticed } = await pasteUnderLoad(cluster, apps, blocksOf('certificates.md')[0]);

    expect(code, stdout).toBe(0);
    expect(noticed).toEqual([]);
    expect(cluster.controlPlane.map((host) => manifestOf(host))).toEqual(manifests);
    expect(certificates().filter((one) => before.includes(one))).toEqual([]);
    await expectNothingLeft();
  });

  test("kured's stand-in reboots every Node, with quorum kept", async () => {
    const before = await bootIds();
    const hosts = cluster.controlPlane.map(({ name }) => cluster.apiAt(name));
    let [isOver, withoutQuorum] = [false, 0];
    const watchQuorum = async () => {
      for (; !isOver; await sleep(1000)) {
        const reads = hosts.map((api) => api.request('GET', '/api/v1/namespaces/default', { timeoutMs: 9000 }));
        await Promise.any(reads.map(async (read) => expect((await read).ok).toBe(true))).catch(() => withoutQuorum++);
      }
    };
    const kured = () => rebootLikeKured(cluster, cluster.hosts).finally(() => (isOver = true));
    const [refusals] = await Promise.all([kured(), watchQuorum()]);

    expect(withoutQuorum).toBe(0);
    expect(refusals.join()).toContain('etcd-quorum');
    expect((await bootIds()).filter((id) => before.includes(id))).toEqual([]);
    await cluster.untilWhole();
  });

  test('a host is replaced', async () => {
    const [remove, check] = blocksOf('replace-host.md');
    const host = cluster.host('cp-3');
    const removed = await pasteUnderLoad(cluster, apps, remove);
    expect([removed.code, removed.noticed], removed.stdout).toEqual([0, []]);

    await until('the host to be off', () => !host.running);
    await joinAnew(cluster, host);
    const joined = await paste(check);
    expect(joined.code, joined.stdout).toBe(0);
    expect(manifestOf(host)).toContain('--shutdown-delay-duration=10s');
    expect(await problems(cluster)).toEqual([]);
  });
});
