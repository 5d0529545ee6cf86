import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { hostRemovalMatches } from '../../../src/features/control-plane/matches.ts';
import { kindOf } from '../../../src/kube/kinds.ts';
import { contentsOf } from '../../support/cases.ts';
import { ADMIN, contextOf, parsed, viewOf } from '../../support/view.ts';
import { checked, judged, nodeOf } from '../features/control-plane/fixtures.ts';

vi.mock('../../../src/topology/distributions/index.ts', async (original) => {
  const { memberAt } = await import('../../../src/topology/distributions/distribution.ts');
  const example = {
    name: 'Example',
    recognises: (_, nodes) => nodes.some(({ metadata }) => 'example.test/voter' in metadata.labels),
    nodeRoles: ['example.test/voter'],
    members: (_, nodes) => nodes.map(memberAt),
  };
  return { DISTRIBUTIONS: [example, ...(await original()).DISTRIBUTIONS] };
});

const problems = (view) => checked(view).filter(({ severity }) => severity !== 'info');
const ask = (objects, step, name) => {
  const node = parsed(objects.find(({ kind, metadata }) => kind === 'Node' && metadata.name === name));
  return judged(viewOf(objects, { saved: true }), { type: 'remove-host', step, node, actor: ADMIN });
};

test('a new distribution is one entry in the list', () => {
  const nodes = [{}, {}, { down: true }].map((host, index) => ({
    ...nodeOf(index + 1, host),
    metadata: { name: `cp-${index + 1}`, labels: { 'example.test/voter': '' } },
  }));
  expect(ask(nodes, 'cordon', 'cp-2').verdict).toBe('deny');
  expect(problems(viewOf(nodes))).toMatchObject([{ rule: 'etcd-quorum', object: 'node/cp-3' }]);
  expect(JSON.stringify(hostRemovalMatches(viewOf(nodes), contextOf().settings))).toContain('example.test/voter');
});

test('only its own file names a distribution, and the table of API kinds its kinds', () => {
  const root = fileURLToPath(new URL('../../../src', import.meta.url));
  const naming = readdirSync(root, { recursive: true })
    .filter((file) => file.endsWith('.ts') && !file.startsWith('topology/distributions/'))
    .filter((file) => /openshift|rancher|k3s|rke2|talos|kubespray/i.test(readFileSync(join(root, file), 'utf8')));
  expect(naming).toEqual(['kube/kinds.ts']);
});

describe('with no answer from etcd', () => {
  const objectsOf = (name, edit = (text) => text) =>
    JSON.parse(edit(JSON.stringify(contentsOf(name).objects.filter(kindOf))));
  const thirdMemberAt = (address) => (text) => text.replaceAll('192.0.2.13:2379', `${address}:2379`);

  test("Kubespray's members are found at the addresses that its API servers use", () => {
    const healthy = objectsOf('distro-kubespray-first-host');
    expect(ask(healthy, 'cordon', 'cp-2').verdict).toBe('allow');
    expect(problems(viewOf(healthy, { saved: true }))).toEqual([]);
    expect(ask(objectsOf('distro-kubespray-member-down'), 'cordon', 'cp-2').verdict).toBe('unknown');
  });

  test('a worker that holds a member is a host, and is registered by name', () => {
    const objects = objectsOf('distro-kubespray-first-host', thirdMemberAt('192.0.2.21'));
    objects.find(({ metadata }) => metadata.name === 'cp-1').spec.unschedulable = true;
    expect(ask(objects, 'cordon', 'worker-1').verdict).toBe('wait');
    expect(ask(objects, 'cordon', 'worker-2').text).toBe('');
    expect(JSON.stringify(hostRemovalMatches(viewOf(objects), contextOf().settings))).toMatch(/name == \W+worker-1/);
  });

  test('a member on a machine that is no Node is no fault, and its vote is not counted on', () => {
    const objects = objectsOf('distro-kubespray-first-host', thirdMemberAt('198.51.100.1'));
    expect(problems(viewOf(objects, { saved: true }))).toEqual([]);
    expect(ask(objects, 'cordon', 'cp-2').verdict).toBe('unknown');
    expect(ask(objects, 'cordon', 'cp-3').verdict).toBe('allow');
  });

  test("Talos's members are its control-plane Nodes", () => {
    const objects = objectsOf('distro-talos-rollout').filter(({ metadata }) => !metadata.name.endsWith('cp-1'));
    expect(ask(objects, 'cordon', 'cp-2').verdict).toBe('allow');
    expect(problems(viewOf(objects, { saved: true }))).toEqual([]);
  });

  test.each([
    ['MemberIsLearner', 'deny'],
    ['NotAMember', 'deny'],
  ])('a k3s Node that reports %s has no vote', (reason, verdict) => {
    const objects = objectsOf('distro-k3s-unhealthy-voter', (text) => text.replace('Unhealthy', reason));
    expect(ask(objects, 'power-off', 'cp-2').verdict).toBe(verdict);
    expect(ask(objects, 'remove-member', 'cp-2').verdict).toBe('allow');
  });

  test('after a restore a dead host may be deleted, and nothing advises another restore', () => {
    const objects = objectsOf('distro-restore-openshift', (text) => text.replaceAll('"Unknown"', '"False"'));
    expect(ask(objects, 'delete-node', 'cp-3').verdict).toBe('warn');
    expect(ask(objects, 'power-off', 'cp-1').verdict).toBe('deny');
    expect(JSON.stringify(checked(viewOf(objects, { saved: true })))).not.toMatch(/lost quorum|snapshot/);
  });
});
