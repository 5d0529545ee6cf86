import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { destinationOf } from '../../../../src/features/maintenance/watch/in-cluster/destinations.ts';
import { PodLog, STEADY_ROUNDS } from '../../../../src/features/maintenance/watch/in-cluster/pod-log.ts';
import { probeUntil } from '../../../../src/features/maintenance/watch/in-cluster/program.ts';
import { ServiceProbe } from '../../../../src/features/maintenance/watch/in-cluster/service-probe.ts';
import { contextOf, viewOf } from '../../../support/view.ts';

test.each([
  [{ ports: [{ port: 80 }] }, { port: 80, protocol: 'http' }],
  [{ ports: [{ name: 'https', port: 10250 }] }, { port: 10250, protocol: 'tls' }],
  [{ ports: [{ name: 'http', appProtocol: 'kubernetes.io/h2c', port: 80 }] }, { port: 80, protocol: 'tcp' }],
  [{ ports: [{ port: 53, protocol: 'UDP' }, { port: 5432 }] }, { port: 5432, protocol: 'tcp' }],
  [{ ports: [{ port: 53, protocol: 'UDP' }] }, { whyNot: 'it has no TCP port' }],
  [{ ports: [{ port: 3306 }] }, { whyNot: expect.stringContaining('MySQL') }],
  [{ ports: [{ port: 80 }], clusterIP: 'None' }, { whyNot: 'it has no ClusterIP' }],
  [{ ports: [{ port: 80 }], internalTrafficPolicy: 'Local' }, { whyNot: expect.stringContaining('own Node') }],
])('a Service with %j is probed as %j', (spec, expected) => {
  expect(destinationOf({ spec: { clusterIP: '192.0.2.1', ...spec } })).toMatchObject(expected);
});

test('the pod asks HTTP for nothing, sends an unknown protocol no byte, and reports who did not answer', async () => {
  const heard = [];
  const servers = [
    http.createServer(({ method, url }, response) => heard.push(`${method} ${url}`) && response.writeHead(405).end()),
    net.createServer((socket) => socket.on('data', () => heard.push('bytes')).write('a greeting')),
    net.createServer((socket) => socket.resume().end()),
    net.createServer(),
  ];
  await Promise.all(servers.map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
  onTestFinished(() => servers.forEach((server) => server.close()));
  const destinations = ['http', 'tcp', 'http', 'tcp'].map((protocol, index) => ({
    ...servers[index].address(),
    protocol,
  }));
  servers[3].close();
  const [stop, rounds] = [new AbortController(), []];

  await probeUntil(stop.signal, { everyMs: 60_000, destinations }, (round) => rounds.push(round) && stop.abort());

  expect(heard).toEqual(['OPTIONS *']);
  expect(rounds.map(({ failures }) => failures)).toEqual([
    { 2: 'the connection was closed without an answer', 3: expect.stringContaining('ECONNREFUSED') },
  ]);
});

describe("a pod's log", () => {
  const WARM = '.'.repeat(STEADY_ROUNDS);
  const LATER = '.'.repeat(10);

  /** A pod with one destination, on a Node whose clock is an hour ahead. A character is a second's round. */
  function pod() {
    const state = { now: 0, runs: [[]], counted: '', times: [], readable: true };
    const log = new PodLog({
      destinations: 1,
      now: () => state.now,
      async read({ previous, sinceSeconds = Infinity }) {
        if (!state.readable) throw new Error('the kubelet is away');
        const since = state.now + 3_600_000 - sinceSeconds * 1000;
        const rounds = state.runs.at(previous ? -2 : -1).filter(({ printedAt }) => printedAt >= since);
        return `${rounds.map((round) => JSON.stringify(round)).join('\n')}\n{"run":"`;
      },
      count(_, at, failure) {
        state.counted += failure ? 'x' : '.';
        state.times.push(at);
      },
    });
    const live = async (marks) => {
      for (const mark of marks) {
        const [rounds, time] = [state.runs.at(-1), (state.now += 1000) + 3_600_000];
        const failures = mark === 'x' ? { 0: 'refused' } : {};
        rounds.push({ run: `${state.runs.length}`, number: rounds.length, sentAt: time, printedAt: time, failures });
        await log.catchUp().catch(() => undefined);
      }
    };
    return Object.assign(state, { log, live, reboot: () => state.runs.push([]) });
  }

  test('gives each round once, by our clock, however long it could not be read', async () => {
    const one = pod();
    await one.live(`${WARM}.x`);
    one.readable = false;
    await one.live(`xx${LATER.repeat(9)}`);
    one.readable = true;
    await one.live('.x');
    one.log.flush();
    expect(one.counted).toBe(`.xxx${LATER.repeat(9)}.x`);
    expect(one.times).toEqual([...one.counted].map((_, index) => (STEADY_ROUNDS + 1 + index) * 1000));
  });

  test("gives what was unread at a reboot, and not the reboot's own failures", async () => {
    const one = pod();
    await one.live(WARM);
    one.readable = false;
    await one.live(`x${LATER}xxx`);
    one.reboot();
    one.readable = true;
    await one.live(`xx..x.x${WARM}..`);
    one.log.flush();
    expect(one.counted).toBe(`x${LATER}..`);
  });

  test.each(['x', '..x'])('counts nothing of a destination that is like %s from the start', async (marks) => {
    const one = pod();
    await one.live(marks.repeat(30));
    one.log.flush();
    expect([one.counted, one.log.failureOf(0)]).toEqual(['', 'refused']);
  });
});

describe('the probe', () => {
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: 'shop', name: 'web', annotations: { 'kube-interlock.dev/protect': 'true' } },
    spec: { clusterIP: '192.0.2.1', selector: { app: 'web' }, ports: [{ port: 80 }] },
  };
  const conditions = [{ type: 'Ready', status: 'True' }];
  const node = { apiVersion: 'v1', kind: 'Node', metadata: { name: 'worker-1' }, status: { conditions } };

  /** Its one pod has this state, and has logged these rounds. */
  function probeWith(state, rounds) {
    const [writes, samples] = [[], []];
    const pod = {
      metadata: { name: 'p', uid: 'p' },
      spec: { nodeName: 'worker-1' },
      status: { containerStatuses: [{ state }] },
    };
    const client = {
      get: async (path) => ({ items: [path.endsWith('/pods') ? pod : service] }),
      text: async () => rounds.map((round) => JSON.stringify(round)).join('\n'),
      create: async (_, body) => writes.push(body) && { metadata: { uid: 'job-uid' } },
      delete: async (path) => writes.push(/\/default\/(\w+)/.exec(path)[1]),
    };
    const probe = new ServiceProbe({
      client,
      view: viewOf([service, node]),
      config: contextOf().settings,
      image: 'interlock',
      defaultNamespace: 'default',
      now: () => 0,
      onSample: (target, { failure }) => samples.push([target, failure]),
    });
    return { probe, writes, samples };
  }

  test("counts its pod's rounds to the last, belongs to a Job that ends by itself, and removes all it made", async () => {
    const rounds = Array.from({ length: STEADY_ROUNDS + 2 }, (_, number) => {
      const failures = number > STEADY_ROUNDS ? { 0: 'refused' } : {};
      return { run: 'a', number, sentAt: number, printedAt: number, failures };
    });
    const { probe, writes, samples } = probeWith({ running: {} }, rounds);

    await probe.start();
    expect(await probe.finish(0)).toEqual([]);
    await probe.remove();

    expect(samples).toEqual([
      ['service/shop/web', undefined],
      ['service/shop/web', 'from worker-1: refused'],
    ]);
    expect(writes).toMatchObject([
      { kind: 'Job', spec: { parallelism: 0, activeDeadlineSeconds: 300, ttlSecondsAfterFinished: 0 } },
      { kind: 'DaemonSet', metadata: { ownerReferences: [{ uid: 'job-uid' }] } },
      ...['jobs', 'daemonsets', 'pods'],
    ]);
  });

  test('says why its pod cannot start', async () => {
    const { probe } = probeWith({ waiting: { reason: 'ImagePullBackOff', message: 'cannot pull "interlock"' } }, []);
    await expect(probe.start().finally(() => probe.remove())).rejects.toThrow('cannot pull "interlock"');
  });
});
