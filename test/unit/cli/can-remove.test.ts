import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { waitUntilAllowed } from '../../../src/cli/wait.ts';
import { clusterOf, edited } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../support/cli.ts';

const PODS = clusterOf('pods-two-replicas');
const ask = (from, ...args) => jsonOf(['can-remove', ...args, '--from', from]);

describe('targets', () => {
  test.each([
    [['no/cp-2'], 'node/cp-2'],
    [['nodes', 'cp-2'], 'node/cp-2'],
    [['Node/cp-2', '-n', 'ignored'], 'node/cp-2'],
    [['po/metrics-server-a', '-n', 'monitoring'], 'pod/monitoring/metrics-server-a'],
    [['machines.cluster.x-k8s.io/prod-cp-2'], 'machine/default/prod-cp-2'],
    [['--wait', 'node/cp-2'], 'node/cp-2'],
    [['--wait', '5m', 'node/cp-2'], 'node/cp-2'],
  ])('%j is %s', async (args, target) => {
    expect(await ask(PODS, ...args)).toMatchObject({ target, verdict: 'allow' });
  });

  test.each([
    [['cp-2'], 'is not a target'],
    [['pod/../x'], 'is not a target'],
    [['nod/cp-2'], 'Did you mean node?'],
    [['node/default/cp-2'], 'has no namespace'],
    [['node/cp2'], 'Did you mean node/cp-2?'],
    [['pod/monitoring/metrics-sever-a'], 'Did you mean pod/monitoring/metrics-server-a?'],
    [['pod/a/b', '-n', 'c'], 'but --namespace says c'],
    [['node/cp-2', '--wait=10'], 'takes a duration'],
  ])('%j is refused', async (args, cause) => {
    await expect(ask(PODS, ...args)).rejects.toThrow(cause);
  });

  test('flags may come before the command, whatever their values', async () => {
    const args = ['--context', 'check', '-n', 'monitoring', 'can-remove', 'po/metrics-server-a', '--from', PODS];
    expect((await jsonOf(args)).target).toBe('pod/monitoring/metrics-server-a');
  });

  test('one whose kind was not saved is unknown, not missing', async () => {
    const from = edited('pods-two-replicas', ({ objects }) => objects.filter(({ kind }) => kind !== 'Machine'));
    const { code, stdout } = await inProcess(['can-remove', 'machine/default/prod-cp-2', '--from', from]);
    expect(code).toBe(4);
    expect(stdout).toContain('kubectl get machines -n default');
  });

  test('a dump of a partial save does not vouch for pods that it never had', async () => {
    const from = edited('pods-two-replicas', ({ objects }) => objects.filter(({ kind }) => kind !== 'Pod'));
    const saved = join(folderOf(), 'dump');
    await inProcess(['dump', saved, '--from', from]);
    expect((await ask(saved, 'pod/monitoring/metrics-server-a')).verdict).toBe('unknown');
  });
});

describe('a Node', () => {
  test('covers the protected pods on it', async () => {
    const from = edited('pods-single-replica', ({ find }) => {
      find('Pod', 'metrics-server-a').spec.nodeName = 'cp-1';
    });
    const { findings } = await ask(from, 'node/cp-1');
    expect(findings).toContainEqual(
      expect.objectContaining({ rule: 'last-backend', object: 'pod/monitoring/metrics-server-a' }),
    );
    expect((await ask(from, 'node/cp-2')).findings.filter(({ rule }) => rule === 'last-backend')).toEqual([]);
  });

  test('that holds every backend of a Service is warned about', async () => {
    const from = edited('pods-two-replicas', ({ find }) => {
      find('Pod', 'metrics-server-b').spec.nodeName = 'worker-1';
    });
    const warning = { rule: 'last-backend', warning: true, object: 'service/monitoring/metrics-server' };
    expect((await ask(from, 'node/worker-1')).findings[0]).toMatchObject(warning);
    expect((await ask(PODS, 'node/worker-1')).findings).not.toContainEqual(expect.objectContaining(warning));
  });

  test('is judged whatever the mode', async () => {
    const config = join(folderOf({ 'c.yaml': 'mode: audit\nrules: {etcd-quorum: "off"}' }), 'c.yaml');
    expect((await ask(clusterOf('hosts-one-down'), 'node/cp-2', '--config', config)).verdict).toBe('deny');
  });

  test.each([
    [600_000, 'allow'],
    [-1000, 'deny'],
    [25 * 3_600_000, 'deny'],
  ])('with an override that ends in %i ms is %s', async (ms, verdict) => {
    const from = edited('hosts-one-down', ({ find }) => {
      find('Node', 'cp-2').metadata.annotations = {
        'kube-interlock.dev/override-reason': 'disk swap',
        'kube-interlock.dev/override-until': new Date(Date.now() + ms).toISOString(),
      };
    });
    const answer = await ask(from, 'node/cp-2');
    expect(answer.verdict).toBe(verdict);
    expect(JSON.stringify(answer).includes('disk swap')).toBe(verdict === 'allow');
  });
});

describe('--wait', () => {
  function waitFor(steps, limitMs = Infinity, isTTY = false) {
    const state = { time: 0, written: [] };
    const next = async () => {
      const step = steps.length > 1 ? steps.shift() : steps[0];
      if (step instanceof Error) throw step;
      return { verdict: step, findings: [{ rule: 'etcd-quorum', message: `${step} for ${state.time / 1000}s` }] };
    };
    const result = waitUntilAllowed(next, {
      limitMs,
      progress: { isTTY, columns: 30, write: (text) => state.written.push(text) },
      now: () => state.time,
      pause: async (ms) => void (state.time += ms),
    });
    return Object.assign(state, { result });
  }

  test('outlasts a denial and a lost API server, and says each thing once', async () => {
    const waiting = waitFor(['deny', 'deny', new Error('cannot reach it'), 'wait', 'allow']);
    expect((await waiting.result).verdict).toBe('allow');
    expect(waiting.written).toEqual([
      'waiting 0ms: etcd-quorum: deny for 0s\n',
      'waiting 2s: cannot reach it\n',
      'waiting 3s: etcd-quorum: wait for 3s\n',
    ]);
  });

  test('gives the last answer when the time is up', async () => {
    const waiting = waitFor(['deny', 'wait'], 2500);
    expect((await waiting.result).verdict).toBe('wait');
    expect(waiting.time).toBe(2500);
  });

  test('fails at once if the cluster never answered, or the target is gone', async () => {
    await expect(waitFor([new Error('refused'), 'allow']).result).rejects.toThrow('refused');
    await expect(waitFor(['wait', new InputError('not found'), 'allow']).result).rejects.toThrow('not found');
  });

  test('keeps to one line on a terminal, and clears it', async () => {
    const waiting = waitFor(['deny', 'allow'], Infinity, true);
    await waiting.result;
    expect(waiting.written).toEqual(['\r\x1b[Kwaiting 0ms: etcd-quorum: de…', '\r\x1b[K']);
  });
});

test('with no endpoints saved, a protected pod is unknown, and its Node may go with a warning', async () => {
  const from = edited('pods-two-replicas', ({ objects }) => objects.filter(({ kind }) => !kind.startsWith('Endpoint')));
  expect(await ask(from, 'pod/monitoring/metrics-server-a')).toMatchObject({ verdict: 'unknown' });
  const { verdict, findings } = await ask(from, 'node/worker-1');
  expect([verdict, findings[0].remedy]).toEqual(['allow', expect.stringContaining('kubectl get endpointslices')]);
});
