import { expect, test } from 'vitest';
import { pod } from '../../support/pods.ts';
import { NOW, parsed, viewOf } from '../../support/view.ts';

const names = (view, namespace) =>
  view
    .list('Pod', namespace)
    .map(({ metadata }) => metadata.name)
    .sort();

test('a fork hides what it has read afresh, shows the rest, and leaves its parent alone', () => {
  const elsewhere = { ...pod('z'), metadata: { name: 'z', namespace: 'other' } };
  const cache = viewOf([pod('a'), pod('b'), elsewhere], { at: NOW - 5000 });
  const fork = cache.fork();
  fork.cover({ kind: 'Pod', namespace: 'monitoring' }, { at: NOW });
  fork.put('Pod', parsed(pod('c')));
  expect([names(fork), fork.get('Pod', 'monitoring', 'a'), names(cache)]).toEqual([
    ['c', 'z'],
    undefined,
    ['a', 'b', 'z'],
  ]);
  expect([fork.ageOf('Pod', 'monitoring', NOW), fork.ageOf('Pod', 'other', NOW)]).toEqual([0, 5000]);
});

test('a derivation is computed again only when one of its kinds changes', () => {
  const cache = viewOf([pod('a')]);
  const derivation = { kinds: ['Pod'], compute: (view) => names(view) };
  const first = cache.derive(derivation);
  cache.put('Node', parsed({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'n' } }));
  expect(cache.fork().derive(derivation)).toBe(first);
  cache.remove('Pod', 'monitoring', 'a');
  expect(cache.derive(derivation)).toEqual([]);
});

test('an object keeps only what rules read, and parses again to itself', () => {
  const raw = pod('a', { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter2' } });
  raw.spec.containers = [
    { name: 'c', args: ['--token=hunter2', '--name=cp-1'], env: [{ name: 'PASSWORD', value: 'hunter2' }] },
  ];
  const kept = JSON.stringify(parsed(raw));
  expect(kept).not.toContain('hunter2');
  expect(kept).toContain('--name=cp-1');
  expect(parsed(JSON.parse(kept))).toEqual(parsed(raw));
});
