import { describe, expect, test } from 'vitest';
import { drain, drainWithLateControllers, rollingUpdate } from '../../lab/cluster/maintenance.ts';
import { slow } from '../support/slow.ts';
import { compareForTest, useCluster } from './support.ts';

const cluster = useCluster();

/** A request on an open connection can only be cut off. One that was refused or lost went to a pod that had gone. */
const CUT_OFF = /ECONNRESET|EPIPE|socket hang up/;

describe('a server that exits at once', () => {
  slow('loses over UDP only the answers that were under way when kube-proxy forgot their flows', async () => {
    const comparison = await compareForTest(cluster, ['unguarded', 'guarded'], { expose: 'udp' });
    const rolled = await comparison.measure(rollingUpdate, 1, ['udp']);
    const drained = await comparison.measure(drain, 1, ['udp']);

    const lost = (arm) => rolled[arm].udp.failed + drained[arm].udp.failed;
    const [podsRemoved, underWay] = [3, 3];
    expect(lost('guarded')).toBeLessThanOrEqual(podsRemoved * underWay);
    expect(lost('guarded')).toBeLessThan(lost('unguarded'));
  });

  test('loses no new connection to rolling updates or drains, and only what its open ones were asking', async () => {
    const comparison = await compareForTest(cluster, ['unguarded', 'guarded']);
    let lostUnguarded = 0;
    for (const maintenance of [rollingUpdate, drain]) {
      const { guarded, unguarded } = await comparison.measure(maintenance, 1, ['new', 'keep-alive']);

      expect(guarded.new.sent).toBeGreaterThan(300);
      expect(guarded.new.failures).toEqual([]);
      // The connection that replaces one that was reset may draw its source port, and conntrack's entry with it.
      const misrouted = guarded['keep-alive'].failures.filter(({ error }) => !CUT_OFF.test(error));
      expect(misrouted.length, JSON.stringify(misrouted)).toBeLessThanOrEqual(1);
      lostUnguarded += unguarded.new.failed;
    }
    expect(lostUnguarded).toBeGreaterThan(10);
  });
});

test('an aggregated API answers throughout a drain while the endpoint controllers are late', async () => {
  const comparison = await compareForTest(cluster, ['unguarded', 'guarded'], { expose: 'aggregated-api' });
  const { guarded, unguarded } = await comparison.measure(drainWithLateControllers, 1, ['api']);

  expect(guarded.api.failures).toEqual([]);
  expect(unguarded.api.failed).toBeGreaterThan(5);
});

slow("Debian's nginx loses nothing to a drain under a Local policy", async () => {
  const comparison = await compareForTest(cluster, ['guarded'], { server: 'nginx', expose: 'local-balancer' });
  const { guarded } = await comparison.measure(drain, 1, ['new']);

  expect(guarded.new.sent).toBeGreaterThan(300);
  expect(guarded.new.failures).toEqual([]);
});

test("Debian's nginx loses no request, quick or slow, to the restart of its DaemonSet", async () => {
  const comparison = await compareForTest(cluster, ['unguarded', 'guarded'], { server: 'nginx', kind: 'DaemonSet' });
  const { guarded, unguarded } = await comparison.measure(rollingUpdate, 1, ['new', 'slow'], 10);

  expect([...guarded.new.failures, ...guarded.slow.failures]).toEqual([]);
  expect(unguarded.slow.failed).toBeGreaterThan(10);
});
