// What `can-remove` and `check` say, held against what kubectl and etcdctl then do.
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { outputOf, run, until } from '../../lab/cluster/index.ts';
import { INSIDE, PAUSE_IMAGE } from '../../lab/cluster/layout.ts';
import { deployForTest, useCluster } from './support.ts';

const cluster = useCluster();
const first = cluster.host('cp-1');
const pki = (file) => first.path(`/etc/kubernetes/pki/etcd/${file}`);
const etcd = { caFile: pki('ca.crt'), certFile: pki('healthcheck-client.crt'), keyFile: pki('healthcheck-client.key') };
const newFolder = () => mkdtempSync(join(tmpdir(), 'advice-'));

const env = {
  PATH: `${process.env.PATH}:${first.path('/root')}`,
  ETCDCTL_CACERT: etcd.caFile,
  ETCDCTL_CERT: etcd.certFile,
  ETCDCTL_KEY: etcd.keyFile,
};
/** As someone would paste it. etcdctl refuses a variable and a flag for the same setting. */
const shell = (command, cwd) =>
  run('bash', ['-c', command], {
    cwd,
    env: command.includes('--endpoints') ? env : { ...env, ETCDCTL_ENDPOINTS: `https://${first.address}:2379` },
  });
const commandsIn = (...findings) => [
  ...new Set(
    findings.flatMap(({ remedy = '' }) =>
      remedy.split('\n').filter((line) => /^(kubectl|etcdctl|kubeadm) /.test(line)),
    ),
  ),
];

async function ask(...args) {
  const { stdout, stderr } = await cluster.interlock([...args, '-o', 'json']);
  expect(stdout, stderr).not.toBe('');
  return JSON.parse(stdout);
}

function edit(file, change) {
  writeFileSync(file, change(readFileSync(file, 'utf8')));
}

/** A dump, which is then judged as if this much time had passed. */
async function dumpAged(ms) {
  const folder = newFolder();
  outputOf(await cluster.interlock(['dump', folder]));
  const later = `"savedAt": "${new Date(Date.now() + ms).toISOString()}"`;
  edit(join(folder, 'interlock-dump.json'), (text) => text.replace(/"savedAt": "[^"]+"/, later));
  return folder;
}

beforeAll(async () => {
  const [pid] = await first.processes('etcd');
  outputOf(await first.run(['cp', `/proc/${pid}/root/usr/local/bin/etcdctl`, '/root/etcdctl']));
});

test('can-remove agrees with kubectl drain about each kind of blocker, and its remedies clear them', async () => {
  const namespace = `blockers-${crypto.randomUUID().slice(0, 4)}`;
  const template = (app, container, more) => ({
    metadata: { labels: { app }, ...more },
    spec: { terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: PAUSE_IMAGE, ...container }] },
  });
  const deployment = (app, replicas, container) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: app, namespace },
    spec: { replicas, selector: { matchLabels: { app } }, template: template(app, container) },
  });
  const budget = (name, app, spec, where = namespace) => ({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name, namespace: where },
    spec: { selector: { matchLabels: { app } }, ...spec },
  });
  const job = template('batch');
  const crashing = { command: ['sh', '-c', 'exit 1'], readinessProbe: { tcpSocket: { port: 1 } } };
  const drain = (...flags) =>
    cluster.kubectl(['drain', 'w-2', '--ignore-daemonsets', '--delete-emptydir-data', ...flags]);

  onTestFinished(() => cluster.must(['uncordon', 'w-1', 'w-2']));
  await cluster.must(['cordon', 'w-1']);
  await cluster.api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  onTestFinished(() => cluster.api.delete('Namespace', namespace));
  await until('its ServiceAccount', () => cluster.api.get('ServiceAccount', `${namespace}/default`));
  await cluster.api.apply(
    deployment('crashing', 2, crashing),
    budget('crashing', 'crashing', { maxUnavailable: 1 }),
    deployment('pinned', 1),
    budget('pinned', 'pinned', { minAvailable: 1 }),
    deployment('twice', 1),
    budget('twice-a', 'twice', { maxUnavailable: 1 }),
    budget('twice-b', 'twice', { maxUnavailable: 1 }),
    deployment('held', 1),
    { apiVersion: 'v1', kind: 'Pod', ...template('bare', {}, { name: 'bare', namespace }) },
    {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'batch', namespace },
      spec: { template: { ...job, spec: { ...job.spec, restartPolicy: 'Never' } } },
    },
  );
  const app = await deployForTest(cluster, { name: 'single', protect: true, replicas: 1 });
  await cluster.api.apply(budget('single', app.name, { minAvailable: 1 }, app.name));
  const podsOf = (name) => cluster.api.list('Pod', { namespace, labelSelector: `app=${name}` });
  const held = await until('a pod to hold', async () => (await podsOf('held')).find(({ spec }) => spec.nodeName));
  await cluster.must(['uncordon', 'w-1']);
  await cluster.api.patch('Pod', `${namespace}/${held.metadata.name}`, { metadata: { finalizers: ['lab.test/hold'] } });
  await cluster.api.delete('Pod', `${namespace}/${held.metadata.name}`);
  await cluster.must([
    'wait',
    '-n',
    namespace,
    '--for=condition=Ready',
    'pod',
    '-l',
    'app in (pinned,twice,bare,batch)',
  ]);

  const kinds = ['crashing', 'pinned', 'twice', 'held', 'bare'];
  const blockersIn = ({ findings }) =>
    findings.filter(({ rule, verdict }) => rule === 'drain-blocker' && verdict !== 'allow');
  const kindOf = ({ message }) => kinds.find((kind) => message.includes(`${namespace}/${kind}`)) ?? message;
  const live = await ask('can-remove', 'node/w-2');
  expect(live.verdict).toBe('deny');
  expect(blockersIn(live).map(kindOf).sort()).toEqual(kinds.toSorted());
  expect(live.findings).toContainEqual(
    expect.objectContaining({ verdict: 'allow', message: expect.stringContaining('the Job of') }),
  );
  const drains = await Promise.all(kinds.map((kind) => drain(`--pod-selector=app=${kind}`, '--timeout=4s')));
  expect(drains.map(({ code }) => code)).toEqual(kinds.map(() => 1));

  // A finalizer and an unready pod get minutes before they count as stuck.
  const blockers = blockersIn(await ask('can-remove', 'node/w-2', '--from', await dumpAged(15 * 60_000)));
  expect(blockers.map((one) => `${kindOf(one)} ${one.verdict}`).sort()).toEqual(
    kinds.map((kind) => `${kind} deny`).sort(),
  );
  const commands = commandsIn(...blockers);
  const forced = commands.find((command) => command.includes('--force'));
  for (const command of commands.filter((one) => one !== forced)) outputOf(await shell(command));
  outputOf(await shell(`${forced} --pod-selector=app=bare`));
  await cluster.api.delete('PodDisruptionBudget', `${namespace}/twice-b`);

  // The single replica and its budget are still there, for the guard to replace.
  const cleared = await ask('can-remove', 'node/w-2', '--wait=20s');
  expect(cleared, JSON.stringify(cleared)).toMatchObject({ verdict: 'allow' });
  expect(JSON.stringify(cleared)).toContain(`last ready backend of Service ${app.reference}`);
  expect(await drain('--timeout=90s')).toMatchObject({ code: 0 });
});

test('the commands that check prints work', async () => {
  const clean = newFolder();
  outputOf(await shell('kubectl get nodes,pods,endpoints -A -o json > objects.json', clean));
  const findingsOn = async (folder, rule) =>
    (await ask('check', '--from', folder)).findings.filter((one) => one.rule === rule);
  for (const command of commandsIn(...(await findingsOn(clean, 'etcd-quorum')))) outputOf(await shell(command, clean));
  expect((await ask('check', '--from', clean)).etcd).toMatchObject({ source: 'etcd', healthy: 3 });

  // Each fault is written into a copy, so the commands meet a cluster that they cannot harm.
  const last = cluster.host('cp-3');
  const faults = [
    ['etcd-capacity', 'status.json', (text) => text.replace(/"dbSize":\d+/, '"dbSize":2100000000')],
    ['etcd-quorum', 'status.json', (text) => `${text}\nalarm:NOSPACE\n`],
    [
      'etcd-quorum',
      'status.json',
      (text) =>
        JSON.stringify(JSON.parse(text.replace(/:(\d{16,})/g, (_, id) => `:"${BigInt(id).toString(16)}"`)).slice(1)),
    ],
    ['etcd-membership', 'members.json', (text) => text.replace(`${last.address}:2380`, '127.0.0.1:2380')],
    [
      'apiserver-rotation',
      'objects.json',
      (text) => text.replace(new RegExp(`("addresses": \\[\\s*\\{\\s*"ip": )"${first.address}"`), '$1"198.18.0.99"'),
    ],
  ];
  for (const [rule, file, change] of faults) {
    const folder = newFolder();
    cpSync(clean, folder, { recursive: true });
    edit(join(folder, file), change);
    const commands = commandsIn(...(await findingsOn(folder, rule)));
    expect(commands, `${rule} ${change}`).not.toEqual([]);
    for (const command of commands) expect(await shell(command), command).toMatchObject({ code: 0 });
  }

  const expiring = await findingsOn(await dumpAged(350 * 86_400_000), 'certificate-expiry');
  expect(expiring.map(({ object }) => object)).toEqual(['node/cp-1', 'node/cp-2', 'node/cp-3']);
  expect(expiring[0].message).toMatch(/API server on cp-1 expires in 15d, and .* etcd member on cp-1 expires in 15d/);
  outputOf(await last.run(['bash', '-c', commandsIn(...expiring).join()]));

  const silent = newFolder();
  cpSync(join(clean, 'objects.json'), join(silent, 'objects.json'));
  edit(join(silent, 'objects.json'), (text) =>
    text
      .replace(/"True"(,\s*"type": "Ready")/g, '"Unknown"$1')
      .replace(/(?<="lastTransitionTime": ")[^"]+/g, new Date().toISOString()),
  );
  const [kubelets] = await findingsOn(silent, 'api-address');
  expect(outputOf(await cluster.host('w-1').run(['bash', '-c', commandsIn(kubelets).join()]))).toBe('ok');

  await cluster.must([
    'annotate',
    'namespace',
    'kube-public',
    'kube-interlock.dev/protct=false',
    'kube-interlock.dev/surge=False',
  ]);
  onTestFinished(() =>
    cluster.must([
      'annotate',
      'namespace',
      'kube-public',
      ...['protct', 'protect', 'surge'].map((key) => `kube-interlock.dev/${key}-`),
    ]),
  );
  const rules = [{ apiGroups: ['lab.test'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['samples'] }];
  const clientConfig = { service: { namespace: 'removed', name: 'removed' } };
  await cluster.api.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'removed' },
    webhooks: [{ name: 'removed.lab.test', admissionReviewVersions: ['v1'], sideEffects: 'None', rules, clientConfig }],
  });
  const ours = async () =>
    (await ask('check')).findings.filter(({ object }) => /\/(kube-public|removed)$/.test(object));
  const commands = commandsIn(...(await ours()));
  expect(commands).toHaveLength(3);
  for (const command of commands) outputOf(await shell(command));
  expect(await ours()).toEqual([]);
});

test("kubectl cluster-info dump and etcdctl's tables give the verdicts of the live cluster", async () => {
  const [folder, own] = [newFolder(), newFolder()];
  // The balancer takes seconds to drop an API server whose member is frozen.
  const kubeconfig = readFileSync(INSIDE.kubeconfig, 'utf8').replace(
    /server: .*/,
    `server: https://${first.address}:6443`,
  );
  writeFileSync(join(own, 'kubeconfig'), kubeconfig);
  writeFileSync(join(own, 'config.json'), JSON.stringify({ etcd }));
  const liveFlags = ['--kubeconfig', join(own, 'kubeconfig'), '--config', join(own, 'config.json')];
  outputOf(await shell('kubectl cluster-info dump > cluster-info', folder));

  async function expectVerdicts(expected) {
    const commands = ['member list', 'endpoint status --cluster', 'endpoint health --cluster'].map(
      (words) => `etcdctl ${words} -w table --command-timeout 2s`,
    );
    const printed = await Promise.all(commands.map((command) => shell(`${command} 2>&1`)));
    writeFileSync(
      join(folder, 'session.txt'),
      commands.map((command, index) => `root@cp-1:~# ${command}\n${printed[index].stdout}`).join(''),
    );
    for (const [node, verdict] of Object.entries(expected)) {
      const answers = await Promise.all(
        [liveFlags, ['--from', folder]].map((flags) => ask('can-remove', `node/${node}`, ...flags)),
      );
      expect(
        answers.map((answer) => answer.verdict),
        JSON.stringify(answers),
      ).toEqual([verdict, verdict]);
    }
  }

  await expectVerdicts({ 'cp-2': 'allow', 'w-1': 'allow' });
  const frozen = cluster.host('cp-3');
  await frozen.signal('etcd', 'STOP');
  onTestFinished(() => frozen.signal('etcd', 'CONT'));
  await until(
    'the others to have a leader',
    async () => (await shell('etcdctl endpoint health --command-timeout 1s')).code === 0,
  );
  await expectVerdicts({ 'cp-2': 'deny', 'cp-3': 'allow' });
});
