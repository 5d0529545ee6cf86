import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { retireApiServer } from '../../../../src/features/control-plane/retirement/helper.ts';
import { wantedHook } from '../../../../src/features/control-plane/retirement/controllers.ts';
import { nextStep, notYet } from '../../../../src/features/control-plane/retirement/next-step.ts';
import { removalOf } from '../../../../src/topology/removal.ts';
import { contextOf, parsed } from '../../../support/view.ts';
import { clusterOf, healthy, HOOKS, machineOf, NOW, removal } from './fixtures.ts';

const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io/kube-interlock';
const down = { down: true };
const stopped = { helperAt: NOW - 30_000 };

describe('which Machines carry the hook', () => {
  const retire = { controlPlane: { retire: true } };
  // prettier-ignore
  test.each([
    ['with retire', retire, {}, `${HOOKS}/kube-interlock`],
    ['below 1.31', retire, { kcp: { spec: { version: 'v1.30.3' } } }, PRE_DRAIN],
    ['by default', {}, {}, undefined],
    ['in warn mode', { ...retire, mode: 'warn' }, {}, undefined],
    ['in a Cluster in audit mode', retire, { cluster: { annotations: { 'kube-interlock.dev/mode': 'audit' } } }, undefined],
    ['in a Cluster that is being deleted', retire, { cluster: { deletionTimestamp: '2026-01-05T11:00:00Z' } }, undefined],
    ['with external etcd', retire, { external: true }, undefined],
  ])('%s', (_, config, options, expected) => {
    expect(wantedHook(clusterOf(healthy(3), options), contextOf(config).settings, NOW, parsed(machineOf(2)))).toBe(expected);
  });
});

describe('when the hook starts', () => {
  const conditions = [{ type: 'Deleting', status: 'True', reason: 'WaitingForPreTerminateHook' }];
  // prettier-ignore
  test.each([
    ['after the drain', { conditions }, {}, undefined],
    ['not before it', {}, {}, 'Waiting for the drain.'],
    ['before it, below 1.31', { annotations: { [PRE_DRAIN]: '' } }, {}, undefined],
    ['after other hooks', { conditions, annotations: { [`${HOOKS}/backup`]: '' } }, {}, `Waiting for other hooks: ${HOOKS}/backup.`],
    ['oldest first', { conditions }, { deleting: true }, 'Waiting for m-1, which was deleted first.'],
    ['once the older has lost its member', { conditions }, { deleting: true, noHook: true }, undefined],
  ])('%s', (_, own, other, expected) => {
    const machines = [parsed(machineOf(1, other)), parsed(machineOf(2, { ...own, deleting: true }))];
    expect(notYet(machines[1], machines)).toBe(expected);
  });
});

describe("the hook's next step for cp-2", () => {
  const unrouted = { unrouted: true };
  // prettier-ignore
  test.each([
    ['stops a follower', healthy(4), {}, {}, { do: 'stop' }],
    ['moves leadership to the newest host first', healthy(4), {}, { leader: 2 }, { do: 'move-leader', to: { name: 'cp-4' } }],
    ['never to a learner', healthy(4, { 4: { learner: true } }), {}, { leader: 2 }, { to: { name: 'cp-3' } }],
    ['lets clients move', healthy(4, { 2: unrouted }), { ...stopped, unroutedAt: NOW - 4000 }, {}, { do: 'settle' }],
    ['for the shutdown delay too', healthy(4, { 2: { ...unrouted, flags: ['--shutdown-delay-duration=20s'] } }), { ...stopped, unroutedAt: NOW - 24_000 }, {}, { do: 'settle' }],
    ['then releases', healthy(4, { 2: unrouted }), { ...stopped, unroutedAt: NOW - 5000 }, {}, { do: 'release', retired: true }],
    ['does not take a cut-off kubelet for a dead host', healthy(2, { 2: down }), stopped, {}, { do: 'settle' }],
    ['releases a dead host at once', healthy(3, { 2: down }), {}, {}, { do: 'release' }],
    ['and one with no member', healthy(3, { 2: { noMember: true } }), {}, {}, { do: 'release' }],
    ['gives up on a helper that does not start', healthy(4), { helperAt: NOW - 121_000 }, {}, { do: 'release', exposed: true }],
    ['but not on one that restored the API server', healthy(4), { helperAt: 0, unroutedAt: 1 }, {}, { do: 'stop' }],
    ['only checks again below 1.31', healthy(4), {}, { kcp: { spec: { version: 'v1.30.3' } } }, { do: 'release', exposed: true }],
    ['holds for the survivor to serve', healthy(2, { 1: unrouted }), {}, {}, { finding: { rule: 'apiserver-rotation' } }],
    ['holds a good copy', healthy(3, { 3: { hash: { hash: 2 } } }), {}, {}, { finding: { rule: 'etcd-divergence' } }],
    ['holds for ever when a second host dies', healthy(3, { 3: down }), { helperAt: 0 }, {}, { finding: { remedy: expect.stringContaining('member remove 8000000000000003') } }],
  ])('%s', (_, hosts, progress, options, expected) => {
    const view = clusterOf(hosts.with(1, { ...hosts[1], deleting: true }), options);
    const change = removal('delete-machine', 2, hosts);
    const situation = { removal: removalOf(view, change), machine: change.machine, progress, ...contextOf() };
    expect(nextStep({ ...situation, ledSince: 0, enforces: () => true })).toMatchObject(expected);
  });
});

describe('the helper', () => {
  /** Plays the member's states, one for each time it is asked. `stop` is SIGTERM, and `late` passes the deadline. */
  async function runWith(script, { resumed = false } = {}) {
    const root = mkdtempSync(join(tmpdir(), 'helper-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const manifest = join(root, 'manifests/kube-apiserver.yaml');
    mkdirSync(join(root, 'manifests'));
    writeFileSync(manifest, 'kind: Pod');
    if (resumed) renameSync(manifest, join(root, 'kube-apiserver.yaml.retired'));
    const stopping = new AbortController();
    const seen = [];
    let offset = 0;
    const askMember = async () => {
      const [state, event] = script[seen.length].split(' ');
      seen.push(existsSync(manifest));
      if (event === 'stop') stopping.abort();
      if (event === 'late') offset = 7_200_000;
      return state;
    };
    const now = () => Date.now() + offset;
    await retireApiServer({ root, restoreAfterMs: 3_600_000, askMember, now, say() {}, pollMs: 1 }, stopping.signal);
    return [...seen, existsSync(manifest)].map((present) => (present ? 'in' : 'out')).join(' ');
  }

  test.each([
    ['leaves a leader alone', ['leader'], 'in in'],
    ['and a member that it cannot ask', ['silent'], 'in in'],
    ['restores at the deadline', ['follower', 'follower', 'follower late'], 'in out out in'],
    ['restores when the member leads again', ['follower', 'leader'], 'in out in'],
    ['restores when it is stopped', ['follower', 'follower stop', 'follower'], 'in out out in'],
    ['never once the member is gone', ['follower', 'silent late', 'silent stop', 'silent'], 'in out out out out'],
  ])('%s', async (_, script, expected) => expect(await runWith(script)).toBe(expected));

  test('carries on after its own restart', async () => {
    expect(await runWith(['follower', 'follower late'], { resumed: true })).toBe('out out in');
  });
});
