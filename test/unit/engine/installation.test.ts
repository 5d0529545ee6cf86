import { expect, test } from 'vitest';
import { checkGuard } from '../../../src/engine/installation/check.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { contextOf, NOW, viewOf } from '../../support/view.ts';

const after = (hours) => new Date(NOW + hours * 3_600_000).toISOString();
const leader = { alive: true, selfTest: 'passed', certificateExpires: after(5000) };
const healthy = { namespace: 'kube-interlock', validate: 'filled', mutate: 'filled', leader };
const said = (guard, objects = []) =>
  checkGuard(FEATURES, viewOf(objects, { evidence: { guard: { ...healthy, ...guard } } }), contextOf()).map(
    ({ severity, object, message }) => `${severity} ${object}: ${message}`,
  );

test.each([
  [{}, []],
  [{ leader: undefined }, []],
  [{ validate: 'missing', mutate: 'missing' }, [/^info .*not installed/]],
  [{ mutate: 'missing' }, [/^warning .*mutating webhook configuration is missing/]],
  [{ validate: 'empty' }, [/^warning .*has not registered/]],
  [{ leader: { ...leader, alive: false } }, [/^warning .*no replica/]],
  [{ leader: { ...leader, selfTest: 'failed' } }, [/^error .*self-test/]],
  [{ leader: { ...leader, certificateExpires: after(72) } }, [/^warning .*expires in 3d/]],
  [{ leader: { ...leader, certificateExpires: after(-3) } }, [/^error .*expired 3h ago/]],
])('%j', (guard, expected) => {
  expect(said(guard)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});

test("a Machine's hook is reported while it holds a deletion, or when no guard would release it", () => {
  const machine = (deletionTimestamp) => ({
    apiVersion: 'cluster.x-k8s.io/v1beta2',
    kind: 'Machine',
    metadata: {
      ...{ namespace: 'prod', name: 'cp-1', deletionTimestamp },
      annotations: { 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kube-interlock': '' },
    },
  });
  expect(said({}, [machine()])).toEqual([]);
  expect(said({}, [machine(after(0))])).toEqual([expect.stringMatching(/^info machine\/prod\/cp-1/)]);
  expect(said({ validate: 'missing', mutate: 'missing' }, [machine()])[1]).toMatch(
    /^warning machine.*no guard is running/,
  );
});

test('an override is reported until it ends', () => {
  const node = (until) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      name: 'cp-1',
      annotations: { 'kube-interlock.dev/override-reason': 'disk swap', 'kube-interlock.dev/override-until': until },
    },
  });
  expect(said({}, [node(after(0.5))])).toEqual([expect.stringMatching(/^info node\/cp-1: .*30m: disk swap/)]);
  expect(said({}, [node(after(-1))])).toEqual([]);
});
