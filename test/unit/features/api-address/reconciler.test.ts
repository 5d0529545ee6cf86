import { expect, test } from 'vitest';
import { policyFor } from '../../../../src/engine/policy.ts';
import { AddressReconciler } from '../../../../src/features/api-address/repair/reconciler.ts';
import { ApiError } from '../../../../src/kube/api/errors.ts';
import { contextOf, NOW, viewOf } from '../../../support/view.ts';
import * as f from './fixtures.ts';

const { API, OLD } = f;
const { signal } = new AbortController();

/** A reconciler whose every request to the API server is refused. */
function reconcilerOf(objects) {
  const [asked, decisions, clock] = [[], [], { now: NOW }];
  const get = (path) => (asked.push(path.split('/').at(-1)), Promise.reject(new ApiError(403, 'forbidden')));
  const rootCa = f.core('ConfigMap', 'kube-system', 'kube-root-ca.crt', { data: { 'ca.crt': 'a CA' } });
  const runtime = {
    cluster: { view: viewOf([rootCa, f.kubeadm('api.example.test'), objects]) },
    client: { get, kubeConfig: { getCurrentCluster: () => ({}) } },
    config: () => contextOf({ apiAddress: { server: API } }).settings,
    now: () => clock.now,
    policyFor: (object) => policyFor(runtime.cluster.view, runtime.config(), clock.now, object),
    record: ({ message }) => decisions.push(message),
  };
  const prober = { probe: async (address) => ({ ...address, result: address.url === API ? 'good' : 'refused' }) };
  const reconciler = new AddressReconciler(runtime, prober);
  const rounds = async (count) => {
    for (let round = 0; round < count; round++) await reconciler.repairAll(signal);
  };
  return { rounds, asked, decisions, clock };
}

test('a repair that is refused is reported once, lets the next go ahead, and is tried again later', async () => {
  const { rounds, asked, decisions, clock } = reconcilerOf([f.proxy(OLD), f.clusterInfo(OLD)]);
  await rounds(4);
  expect(asked).toEqual(['kube-proxy', 'cluster-info']);
  expect(decisions).toEqual([
    expect.stringMatching(/kube-proxy.*forbidden/),
    expect.stringMatching(/cluster-info.*forbidden/),
  ]);
  clock.now += 60_000;
  await rounds(1);
  expect(asked.at(-1)).toBe('kube-proxy');
});

test('nothing overtakes an unfinished repair', async () => {
  const { rounds, asked } = reconcilerOf([f.proxy(API, f.recorded({ phase: 'canary' })), f.clusterInfo(OLD)]);
  await rounds(3);
  expect(asked).toEqual(['kube-proxy']);
});
