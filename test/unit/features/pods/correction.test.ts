import { describe, expect, test } from 'vitest';
import { correct } from '../../../../src/features/pods/correction/correct.ts';
import { groupsOf } from '../../../../src/features/pods/correction/groups.ts';
import { pod, service } from '../../../support/pods.ts';
import { parsed } from '../../../support/view.ts';

const v4 = (name) => `198.51.100.${name.charCodeAt(0)}`;
const v6 = (name) => `2001:db8::${name}`;
const target = (name) => ({ kind: 'Pod', namespace: 'monitoring', name, uid: `uid-${name}` });
const running = (name, containerPort = 8443, ips = [v4(name)]) =>
  parsed(pod(name, { ips, containers: [{ ports: [{ name: 'https', containerPort }] }] }));

function slice(name, ready, { unready = [], port = 8443, address = v4, by = 'endpointslice-controller.k8s.io' } = {}) {
  const entry = (isReady) => (one) => ({
    addresses: [address(one)],
    conditions: { ready: isReady, serving: isReady },
    zone: 'east',
    targetRef: target(one),
  });
  return {
    metadata: { name, labels: { 'endpointslice.kubernetes.io/managed-by': by } },
    addressType: address === v4 ? 'IPv4' : 'IPv6',
    ports: [{ name: 'api', port }],
    endpoints: [...ready.map(entry(true)), ...unready.map(entry(false))],
  };
}

function corrections(kind, objects, late, serving, targetPort = 'https') {
  const facts = {
    service: parsed(service({ ports: [{ name: 'api', port: 443, targetPort }] })),
    late: new Set(late.map((name) => `uid-${name}`)),
    serving,
  };
  return correct(
    objects.flatMap((object) => groupsOf(kind, object)),
    facts,
  );
}

describe('with pod a late, EndpointSlices', () => {
  const dualStack = running('c', 8443, [v4('c'), v6('c')]);

  // prettier-ignore
  test.each([
    ['that have dropped it are left alone', [slice('x', ['b'], { unready: ['a'] })], [running('b')], []],
    ['lose it, and gain nothing while another pod works', [slice('x', ['a', 'b'])], [running('b'), running('c')], ['x -a']],
    ['count a working pod in another slice', [slice('x', ['a']), slice('y', ['b'])], [running('b'), running('c')], ['x -a']],
    ['gain the ready pods when none would be left', [slice('x', ['a'])], [running('c'), running('d')], ['x -a +c +d']],
    ['do not count a routed pod that is no longer ready', [slice('x', ['a', 'b'])], [running('c')], ['x -a +c']],
    ['keep it when there is nothing to add', [slice('x', ['a'])], [], []],
    ['keep it when the ready pod has another port', [slice('x', ['a'])], [running('c', 9443)], []],
    ['gain a pod in the slice of its port, before they lose one', [slice('x', ['a']), slice('y', [], { port: 9443 })], [running('c', 9443)], ['y +c', 'x -a']],
    ['gain a pod where it is listed as unready', [slice('x', ['a']), slice('y', [], { unready: ['c'] })], [running('c')], ['y +c', 'x -a']],
    ['gain an address of each family', [slice('x', ['a']), slice('y', ['a'], { address: v6 })], [dualStack], ['x -a +c', 'y -a +c']],
    ['keep it in the family that the ready pod lacks', [slice('x', ['a']), slice('y', ['a'], { address: v6 })], [running('c')], ['x -a +c']],
    ["of another controller's are left alone", [slice('x', ['a', 'b'], { by: 'mesh.example.test' })], [running('b')], []],
  ])('%s', (_, slices, serving, expected) => {
    const words = corrections('EndpointSlice', slices, ['a'], serving).map(({ object, takenOut, added }) =>
      [object.metadata.name, ...takenOut.map((name) => `-${name}`), ...added.map((name) => `+${name}`)].join(' '),
    );
    expect(words).toEqual(expected);
  });

  test("gain nothing if the Service's target port has changed since", () => {
    expect(corrections('EndpointSlice', [slice('x', ['a'])], ['a'], [running('c')], 9443)).toEqual([]);
  });

  test('are written as the controller would, with every other field kept', () => {
    const [{ object }] = corrections('EndpointSlice', [slice('x', ['a'], { address: v6 })], ['a'], [dualStack]);
    expect(object.endpoints).toEqual([
      {
        addresses: [v6('a')],
        conditions: { ready: false, serving: true, terminating: true },
        zone: 'east',
        targetRef: target('a'),
      },
      {
        addresses: [v6('c')],
        conditions: { ready: true, serving: true, terminating: false },
        nodeName: 'node-of-c',
        targetRef: target('c'),
      },
    ]);
  });
});

test('Endpoints swap a late address for one that they list as unready', () => {
  const address = (name) => ({ ip: v4(name), nodeName: `node-of-${name}`, targetRef: target(name) });
  const ports = [{ name: 'api', port: 8443 }];
  const endpoints = { subsets: [{ addresses: [address('a')], notReadyAddresses: [address('c')], ports }] };
  const [{ object }] = corrections('Endpoints', [endpoints], ['a'], [running('c')]);
  expect(object.subsets).toEqual([{ addresses: [address('c')], notReadyAddresses: [address('a')], ports }]);
});
