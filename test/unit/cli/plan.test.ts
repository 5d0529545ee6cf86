import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { selectorFlag } from '../../../src/cli/flags.ts';
import { packWaves } from '../../../src/features/maintenance/plan/waves.ts';
import { parseQuantity } from '../../../src/kube/quantity.ts';
import { asksOf, CASES, clusterOf, contentsOf, edited } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf, spawned } from '../../support/cli.ts';

const READY = [{ type: 'Ready', status: 'True' }];
const node = (name, { labels, allocatable, ...spec } = {}) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels },
  spec,
  status: { conditions: READY, allocatable },
});

/** A ReplicaSet's pods on these Nodes, with a protected Service and a budget if asked. */
function application(name, nodes, { protect, maxUnavailable, requests, net = 1 } = {}) {
  const [labels, namespace] = [{ app: name }, 'shop'];
  const metadata = { name, namespace };
  const ownerReferences = [{ kind: 'ReplicaSet', name, controller: true }];
  const pods = nodes.map((nodeName, index) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: `${name}-${index}`, namespace, labels, ownerReferences },
    spec: { nodeName, containers: [{ name: 'main', resources: { requests } }] },
    status: { phase: 'Running', podIP: `198.18.${net}.${index + 1}`, conditions: READY },
  }));
  const annotations = { 'kube-interlock.dev/protect': String(protect === true) };
  const service = { kind: 'Service', metadata: { ...metadata, annotations }, spec: { selector: labels } };
  const endpoints = {
    kind: 'Endpoints',
    metadata,
    subsets: [{ addresses: pods.map((pod) => ({ ip: pod.status.podIP })) }],
  };
  const desiredHealthy = Math.max(0, pods.length - maxUnavailable);
  const budget = {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { selector: { matchLabels: labels }, maxUnavailable },
    status: {
      expectedPods: pods.length,
      currentHealthy: pods.length,
      desiredHealthy,
      disruptionsAllowed: pods.length - desiredHealthy,
    },
  };
  return [
    ...pods,
    ...[service, endpoints].map((object) => ({ apiVersion: 'v1', ...object })),
    ...(maxUnavailable === undefined ? [] : [budget]),
  ];
}

const saved = (objects, files) => folderOf({ ...files, 'all.json': { kind: 'List', items: objects.flat() } });
const planOf = (from, ...flags) => jsonOf(['plan', '--from', from, ...flags]);
const wavesOf = ({ waves }) => waves.map(({ nodes }) => nodes);

describe('waves', () => {
  const HOSTS = ['cp-1', 'cp-2', 'cp-3'];
  const clusters = fc.integer({ min: 2, max: 8 }).chain((size) => {
    const workers = Array.from({ length: size }, (_, index) => `w-${index}`);
    const app = fc.record({
      nodes: fc.array(fc.constantFrom(...workers), { minLength: 1, maxLength: 5 }),
      protect: fc.boolean(),
      maxUnavailable: fc.constantFrom(undefined, undefined, 0, 1, 1, 1, 2),
    });
    return fc.record({
      workers: fc.constant(workers),
      apps: fc.array(app, { maxLength: 5 }),
      most: fc.integer({ min: 1, max: size }),
      hosts: fc.constantFrom('hosts-healthy', 'hosts-one-down'),
    });
  });

  test('keep to an independent model of budgets, backends and quorum', async () => {
    let shared = 0;
    const holds = async ({ workers, apps, most, hosts }) => {
      const { objects, etcd } = contentsOf(hosts);
      const ofHosts = objects.filter(({ kind, metadata }) => kind !== 'Node' || HOSTS.includes(metadata.name));
      const ofApps = apps.map(({ nodes, ...rest }, net) => application(`app-${net}`, nodes, { ...rest, net }));
      const from = saved([ofHosts, workers.map((name) => node(name)), ...ofApps], etcd);
      const plan = await planOf(from, '--max-parallel', String(most));
      const [waves, blocked] = [wavesOf(plan), plan.blocked.map((one) => one.node)];

      expect([...waves.flat(), ...blocked].sort()).toEqual([...HOSTS, ...workers]);
      const pinned = apps.filter(({ maxUnavailable }) => maxUnavailable === 0).flatMap(({ nodes }) => nodes);
      const dead = hosts === 'hosts-one-down' ? ['cp-3'] : [];
      expect(new Set(blocked)).toEqual(new Set([...pinned, ...(dead.length > 0 ? ['cp-1', 'cp-2'] : [])]));
      for (const wave of waves) {
        expect(wave.length).toBeLessThanOrEqual(wave.some((name) => HOSTS.includes(name)) ? 1 : most);
        expect(HOSTS.filter((name) => !wave.includes(name) && !dead.includes(name)).length).toBeGreaterThanOrEqual(2);
        for (const { nodes, protect, maxUnavailable = Infinity } of apps) {
          const down = nodes.filter((name) => wave.includes(name));
          // Within one Node's drain, the budget and the guard make the pods go one by one.
          if (new Set(down).size < 2) continue;
          shared++;
          expect(down.length).toBeLessThanOrEqual(maxUnavailable);
          if (protect) expect(down.length).toBeLessThan(nodes.length);
        }
      }
      const isHost = waves.map((wave) => HOSTS.includes(wave[0]));
      expect(isHost).toEqual(isHost.toSorted().reverse());
    };
    await fc.assert(fc.asyncProperty(clusters, holds), { seed: 15, numRuns: 120 });
    expect(shared).toBeGreaterThan(10);
  });

  test('are as few as can be where first fit would take twice as many', () => {
    // Each a conflicts with every b but its own.
    const names = [0, 1, 2, 3].flatMap((index) => [`a${index}`, `b${index}`]);
    const candidates = names.map((name) => ({ name, uses: new Map() }));
    for (const a of candidates.filter(({ name }) => name[0] === 'a')) {
      for (const b of candidates.filter(({ name }) => name[0] === 'b' && name[1] !== a.name[1])) {
        const limit = { spare: 1 };
        for (const { uses } of [a, b]) uses.set(limit, 1);
      }
    }
    expect(packWaves(candidates, 8)).toHaveLength(2);
  });

  test('leave a Node for a replacement that a drain waits for', async () => {
    const nodes = [node('w-1'), node('w-2'), node('gpu', { taints: [{ key: 'gpu', effect: 'NoSchedule' }] })];
    const from = saved([nodes, application('web', ['w-1', 'w-1'], { maxUnavailable: 1 })]);
    expect(
      wavesOf(await planOf(from, '--max-parallel=3'))
        .map((wave) => wave.filter((name) => name !== 'gpu'))
        .sort(),
    ).toEqual([['w-1'], ['w-2']]);
  });

  test('begin with a Node that is cordoned already', async () => {
    const from = saved([node('w-1'), node('w-10'), node('w-2'), node('w-3', { unschedulable: true })]);
    expect(wavesOf(await planOf(from))).toEqual([['w-3'], ['w-1'], ['w-2'], ['w-10']]);
  });

  test('count the pods of Nodes that --selector leaves out', async () => {
    const nodes = [node('w-1', { labels: { patched: 'true' } }), node('w-2'), node('w-3')];
    const from = saved([nodes, application('web', ['w-1', 'w-2', 'w-3'], { protect: true })]);
    expect(wavesOf(await planOf(from, '--max-parallel=3', '-l', '!patched'))).toEqual([['w-2', 'w-3']]);
    expect(await inProcess(['plan', '--from', from, '-l', 'none'])).toMatchObject({
      code: 0,
      stdout: 'No Node matches.\n',
    });
  });
});

test.each(
  CASES.filter((name) => asksOf(name).some((ask) => !ask.from && (ask.plan ?? ask.canRemove?.startsWith('node/')))),
)('in %s, a Node is blocked exactly when can-remove refuses it, with the same findings', async (name) => {
  const plan = await planOf(clusterOf(name));
  const ask = (one) => jsonOf(['can-remove', `node/${one}`, '--from', clusterOf(name)]);
  expect(plan.waves.length + plan.blocked.length).toBeGreaterThan(0);
  for (const one of wavesOf(plan).flat()) expect((await ask(one)).verdict).toBe('allow');
  for (const { node: one, verdict, findings } of plan.blocked)
    expect(await ask(one)).toMatchObject({ verdict, findings });
});

describe('room for the evicted pods', () => {
  const allocatable = { cpu: '2', memory: '4Gi' };
  const nodes = (more) => [
    node('w-1', { allocatable }),
    node('w-2', { allocatable }),
    node('w-3', { allocatable, ...more }),
  ];
  const app = (requests, on = ['w-1', 'w-2', 'w-3']) => application('web', on, { requests });
  const taints = [{ key: 'gpu', effect: 'NoSchedule' }];

  // prettier-ignore
  test.each([
    ['just enough', [nodes(), app({ cpu: '1000m', memory: '2Gi' })], []],
    ['too little CPU', [nodes(), app({ cpu: 1.5 })], ['The evicted pods request 1.5 CPU, and the other Nodes have 1 CPU free.']],
    ['enough memory, on no one Node', [nodes(), app({ memory: '2.5Gi' })], ['Pod shop/web-0 requests 2560 MiB of memory, and no other Node has more than 1536 MiB of memory free.']],
    ['room only on a tainted Node', [nodes({ taints }), app({ cpu: 2 }, ['w-1', 'w-2'])], [expect.stringContaining('have 0 CPU free')]],
    ['a Node that does not say what it has', [nodes({ allocatable: undefined }), app({ cpu: 2 })], []],
    ['no other Node', [node('w-1'), app({}, ['w-1'])], [expect.stringContaining('stay Pending')]],
  ])('%s', async (_, objects, warnings) => {
    expect((await planOf(saved(objects), '-l', '')).waves[0]).toMatchObject({ nodes: ['w-1'], warnings });
  });

  test('is not judged from a dump of a live cluster, which says so', async () => {
    const dump = join(folderOf(), 'dump');
    await inProcess(['dump', dump, '--from', saved([nodes(), app({ cpu: 1.5 })])]);
    expect((await planOf(dump)).waves[0].warnings).toHaveLength(1);
    const file = join(dump, 'interlock-dump.json');
    const header = JSON.parse(readFileSync(file, 'utf8'));
    writeFileSync(file, JSON.stringify({ ...header, evidence: { ...header.evidence, drains: {} } }));
    const { waves, notes } = await planOf(dump);
    expect([waves[0].warnings, notes]).toEqual([[], [expect.stringContaining('not checked')]]);
  });

  // prettier-ignore
  test.each([
    ['250m', 0.25], ['0.5', 0.5], ['1e3', 1000], ['1E', 1e18], ['2k', 2000], ['1.5Gi', 1.5 * 2 ** 30], ['1Ki', 1024],
    ['', undefined], ['1K', undefined], ['many', undefined],
  ])('the quantity "%s"', (text, amount) => expect(parseQuantity(text)).toBe(amount));
});

// prettier-ignore
test.each([
  ['', true], ['pool', true], ['!pool', false], ['pool=a', true], ['pool == a', true], ['pool!=a', false], ['other!=a', true],
  ['empty=', true], ['pool in (b, a),!other', true], ['pool notin (a,b)', false], ['example.test/zone=1,pool=b', false],
])('--selector "%s"', (text, expected) => {
  expect(selectorFlag(text)({ metadata: { labels: { pool: 'a', empty: '', 'example.test/zone': '1' } } })).toBe(expected);
});

test.each([
  [['--max-parallel', '0'], /--max-parallel takes a whole number/],
  [['--max-parallel', '10%'], /--max-parallel takes a whole number/],
  [['--selector', 'pool in (a'], /--selector takes labels/],
  [['--selector', 'pool=a,'], /--selector takes labels/],
])('%j is bad usage', async (flags, message) => {
  const { code, stderr } = await spawned(['plan', '--from', clusterOf('plan-healthy'), ...flags]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test('the text has the blockers first, each remedy once, and no escape from the cluster', async () => {
  const from = edited('plan-blocked', ({ find }) => {
    find('PodDisruptionBudget', 'ledger').metadata.name = 'ledger\u001b[2J';
    find('Node', 'worker-1').metadata.name = 'worker-1\u001b]0;x\u0007';
  });
  const { code, stdout } = await inProcess(['plan', '--from', from]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/3 blocked.*cp-1 v1.33.4, cp-2.*worker-2.*Wave 1 {2}cp-3.*forecast/s);
  expect(stdout.match(/Bring cp-3 back/g)).toHaveLength(1);
  expect(stdout).not.toContain('\u001b');
});
