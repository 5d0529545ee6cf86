import { describe, expect, test } from 'vitest';
import { sleeplessWorkloads } from '../../../../src/features/pods/sleep/coverage.ts';
import { decideSleep } from '../../../../src/features/pods/sleep/decide.ts';
import { gracePatch, sleepPatch } from '../../../../src/features/pods/sleep/hooks.ts';
import { Offers } from '../../../../src/features/pods/sleep/offers.ts';
import { Sleeper } from '../../../../src/features/pods/sleep/sleeper.ts';
import {
  alone,
  claim,
  deployment,
  kubeProxy,
  node,
  pair,
  pod,
  service,
  sleeping,
  workload,
} from '../../../support/pods.ts';
import { contextOf, NOW, parsed } from '../../../support/view.ts';

const optedIn = (spec, annotations) =>
  service({ ...spec, annotations: { 'kube-interlock.dev/protect': 'true', ...annotations } });
const settle = (value) => ({ 'kube-interlock.dev/settle': value });
const ownHook = [{ name: 'api', lifecycle: { preStop: { exec: { command: ['drain'] } } } }, { name: 'logs' }];
const ownedBy = (kind, spec, status) => [pod('a', { owner: kind }), workload(kind, spec, status)];
const mounting = pod('a', { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] });
const nodes = (...versions) => versions.map((version, index) => node(`node-${index}`, {}, version));

describe('the sleep of a new pod', () => {
  // prettier-ignore
  test.each([
    ['that is protected unasked', pair(), {}, 5],
    ['with another pods.sleep', pair(), { sleep: '2500ms' }, 3],
    ['with pods.sleep: 0s', pair(optedIn({ type: 'LoadBalancer' })), { sleep: '0s' }, /pods.sleep/],
    ['that is protected unasked, behind a balancer', pair(service({ type: 'LoadBalancer' })), { settle: '30s' }, 5],
    ['whose Service asks to settle', pair(service({ annotations: settle('15s') })), {}, 15],
    ['whose Service asks to settle briefly', pair(service({ annotations: settle('1s') })), {}, 5],
    ['that opted in, with a longer pods.settle', pair(optedIn()), { settle: '8s' }, 8],
    ['that opted in, under a slow kube-proxy', pair(optedIn({ clusterIP: '192.0.2.10' }), kubeProxy('minSyncPeriod: 10s')), {}, 11],
    ['that opted in, behind a balancer', pair(optedIn({ type: 'LoadBalancer' })), {}, 20],
    ['that opted in, under a Local policy', pair(optedIn({ internalTrafficPolicy: 'Local' })), {}, 20],
    ['that opted in, behind a balancer that is known to be quick', pair(optedIn({ type: 'LoadBalancer' }, settle('7s'))), {}, 7],
    ['of two Services', pair(optedIn({ name: 'edge', externalTrafficPolicy: 'Local' })), {}, 20],
    ['whose Service publishes unready addresses', pair(service({ publishNotReadyAddresses: true })), {}, /terminating/],
    ['whose template has a hook', pair(pod('a', { containers: ownHook }), deployment({ replicas: 2, containers: ownHook })), {}, /of its own/],
    ['that was given a sidecar with a hook', pair(pod('a', { containers: [{ name: 'api' }, { ...ownHook[0], name: 'mesh' }] })), {}, 5],
    ['with no grace period', pair(pod('a', { grace: 0 })), {}, /grace period/],
    ['of a Job', pair(pod('a', { owner: 'Job' })), {}, /does not belong/],
    ['of an operator', pair(pod('a', { owner: 'Cluster' })), {}, /does not belong/],
    ['with no owner', pair(pod('a', { owner: null })), {}, /does not belong/],
    ['on Kubernetes 1.29', pair(nodes('v1.29.4', 'v1.28.0')), {}, /1\.30/],
    ['on the way to Kubernetes 1.30', pair(nodes('v1.29.4', 'v1.30.0+k3s1')), {}, 5],
    ['that is alone, and surges', alone(), {}, 5],
    ['that is alone, with no surge', alone(deployment({ strategy: { rollingUpdate: { maxSurge: 0 } } })), {}, /lengthen/],
    ['that is one of two, with no surge', pair(deployment({ replicas: 2, strategy: { rollingUpdate: { maxSurge: 0 } } })), {}, 5],
    ['that is alone, with a single-writer volume', alone(mounting, claim('ReadWriteOnce')), {}, /lengthen/],
    ['under Recreate', pair(deployment({ replicas: 2, strategy: { type: 'Recreate' } })), {}, /lengthen/],
    ['of a StatefulSet of one', alone(ownedBy('StatefulSet', { replicas: 1 })), {}, /lengthen/],
    ['of a StatefulSet of two', alone(ownedBy('StatefulSet', { replicas: 2 })), {}, 5],
    ['of a DaemonSet on one Node', alone(ownedBy('DaemonSet', {}, { desiredNumberScheduled: 1 }), nodes('', '')), {}, /lengthen/],
    ['of a DaemonSet on one Node that surges', alone(ownedBy('DaemonSet', { updateStrategy: { rollingUpdate: { maxSurge: 1 } } }, { desiredNumberScheduled: 1 })), {}, 5],
    ['of a DaemonSet on its second Node', pair(ownedBy('DaemonSet', {}, { desiredNumberScheduled: 1 }), pod('b', { owner: 'DaemonSet' })), {}, 5],
    ['of a DaemonSet too new to have a status', alone(ownedBy('DaemonSet', {}), nodes('', '')), {}, 5],
  ])('%s', (_, view, pods, expected) => {
    const { seconds, why } = decideSleep(view, view.get('Pod', 'monitoring', 'a'), contextOf({ pods }).settings);
    expect(seconds ?? why).toEqual(typeof expected === 'number' ? expected : expect.stringMatching(expected));
  });

  const withSidecar = (options) =>
    pod('a', { containers: [{ name: 'api' }, { ...ownHook[0], name: 'mesh' }], ...options });

  test.each([
    ['a Deployment', pair(withSidecar()), 0],
    ['a StatefulSet', pair(withSidecar({ owner: 'StatefulSet' }), workload('StatefulSet', { replicas: 2 })), 1],
  ])('of %s, with a sidecar, costs reads only if its template can have changed', async (_, view, expected) => {
    let reads = 0;
    const get = async () => {
      reads++;
      return { items: view.list('StatefulSet'), metadata: {} };
    };
    const sleeper = new Sleeper({
      cluster: { view },
      client: { get },
      config: () => contextOf().settings,
      now: () => NOW,
    });
    const mutation = await sleeper.mutate(view.get('Pod', 'monitoring', 'a'), true);
    expect([mutation.patch[0].value, reads]).toEqual([{ preStop: { sleep: { seconds: 5 } } }, expected]);
  });

  test('keeps a postStart hook and an injected preStop hook, and adds itself to the grace period', () => {
    const containers = [{}, { lifecycle: { postStart: {} } }, ownHook[0]];
    const made = parsed(pod('a', { containers, grace: 10 }));
    const preStop = { sleep: { seconds: 5 } };
    expect([...sleepPatch(made, 5), ...gracePatch(made, 5)]).toEqual([
      { op: 'add', path: '/spec/containers/0/lifecycle', value: { preStop } },
      { op: 'add', path: '/spec/containers/1/lifecycle/preStop', value: preStop },
      { op: 'add', path: '/spec/terminationGracePeriodSeconds', value: 15 },
    ]);
  });
});

describe('offers of a sleep', () => {
  /** Each event is `[ms]` for a creation, or `[ms, builder]` for a pod that appears. Gives the creations' answers. */
  function answersTo(...events) {
    let now;
    const offers = new Offers(() => now);
    const answers = [];
    for (const [ms, build, age = 0] of events) {
      now = NOW + ms;
      if (build) offers.notice(parsed(build('a', { age: age - ms })));
      else answers.push(offers.offer(parsed(pod('a')), 2000));
    }
    return answers;
  }

  // prettier-ignore
  test.each([
    ['go on through a burst', [[0], [10], [1999]], [true, true, true]],
    ['go on while the pods appear', [[0], [50, sleeping], [60_000]], [true, true]],
    ['go on after a review that timed out, whose pod was made without', [[0], [5000, pod], [60_000]], [true, true]],
    ['stop when none appears', [[0], [2000], [3000]], [true, false, false]],
    ['stop though an older pod changes', [[0], [500, sleeping, 60_000], [2000]], [true, false]],
    ['stay off once a pod appears as soon as it has none', [[0], [2000], [2050, pod], [60_000]], [true, false, false]],
    ['are tried again ten minutes later', [[0], [2000], [2050, pod], [602_000]], [true, false, true]],
    ['resume if something else was in the way', [[0], [2000], [30_000], [30_050, pod], [30_100]], [true, false, false, true]],
    ['resume if the pod was only slow', [[0], [2000], [3000, sleeping], [3100]], [true, false, true]],
  ])('%s', (_, events, expected) => {
    expect(answersTo(...events)).toEqual(expected);
  });
});

describe('a Service is reported to have', () => {
  const refused = pod('b', { annotations: { 'kube-interlock.dev/no-sleep': 'refused' } });

  // prettier-ignore
  test.each([
    ['nothing amiss', pair(sleeping('a'), sleeping('b')), []],
    ['a Deployment to restart', pair(sleeping('a')), [{ workload: 'deployment/api', needsRestart: true, remedy: expect.stringContaining('kubectl -n monitoring rollout restart deployment/api') }]],
    ['a Deployment whose sleep was refused', pair(refused), [{ needsRestart: false, message: expect.stringContaining('refused') }]],
    ['a Job, which gets none', pair(sleeping('a'), pod('b', { owner: 'Job' })), [{ workload: 'job/api-abc', needsRestart: false }]],
  ])('%s', (_, view, expected) => {
    expect(sleeplessWorkloads(view, view.get('Service', 'monitoring', 'api'), contextOf().settings)).toMatchObject(expected);
  });
});
