import { expect, test } from 'vitest';
import { probeApiServers } from '../../../../src/features/control-plane/probes/api-servers.ts';
import { ApiError } from '../../../../src/kube/api/errors.ts';
import { Unreachable } from '../../../../src/kube/api/transport.ts';

const FAILURES = {
  works: undefined,
  unreached: new Unreachable('a server', new Error('no answer in time'), true),
  hangs: new Unreachable('a server', new Error('no answer in time'), false),
  fails: new ApiError(500, '[-]etcd failed: reason withheld'),
  forbids: new ApiError(403, 'forbidden'),
};

test.each([
  ['works works works', [false, false, false]],
  ['works works unreached', [false, false, true]],
  ['works works hangs', [false, false, true]],
  ['works works fails', [false, false, true]],
  ['works works forbids', [false, false, true]],
  ['hangs hangs unreached', [true, true, true]],
  ['forbids forbids unreached', [false, false, true]],
  ['works unreached unreached', [false, false, false]],
  ['unreached unreached unreached', [false, false, false]],
])('which API servers count as silent, where they answer: %s', async (states, expected) => {
  const failures = new Map(states.split(' ').map((state, index) => [`https://cp-${index}.test`, FAILURES[state]]));
  const ask = (_, { server }) =>
    failures.get(server)
      ? Promise.reject(failures.get(server))
      : Promise.resolve({ metadata: { resourceVersion: '1' } });
  const client = { verifiesServers: true, get: ask, text: ask };
  const probes = await probeApiServers(client, [...failures.keys()], new AbortController().signal);
  expect(probes.map(({ silent }) => silent)).toEqual(expected);
});
