// The model knows only raft's arithmetic and what each step does to a member. It shares no code with the rules.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { clusterOf, judged, removal } from './fixtures.ts';

const SEED = 20260105;
const STEPS = ['delete-machine', 'delete-node', 'cordon'];

const votersOf = (hosts) => hosts.filter((host) => !host.noMember && !host.learner);
const hasQuorum = (hosts) => votersOf(hosts).filter((host) => !host.down).length * 2 > votersOf(hosts).length;

function admit(hosts, index, step, flavour) {
  const host = hosts[index];
  if (step === 'delete-machine' ? host.noMachine || flavour === 'k3s' : host.noNode) return undefined;
  if (step === 'cordon' && host.cordoned) return undefined;
  const { verdict } = judged(clusterOf(hosts, { flavour }), removal(step, index + 1, hosts, { flavour }));
  if (verdict !== 'allow' && verdict !== 'warn') return undefined;
  // The exception that is made on purpose. Whoever is warned and goes on is not modelled.
  if (verdict === 'warn') return void expect([step, votersOf(hosts).length <= 2]).toEqual(['cordon', true]);
  if (host.deleting) return hosts;
  const marks = {
    cordon: { cordoned: true, fate: host.fate ?? 'down' },
    'delete-machine': { deleting: true, fate: host.noHook ? 'down' : 'removed' },
    'delete-node': { noNode: true, fate: flavour === 'k3s' ? 'removed' : 'down' },
  };
  return hosts.with(index, { ...host, ...marks[step] });
}

/** What was admitted happens, at any later time and in any order. A change of membership needs quorum. */
function complete(hosts, index) {
  const { fate, deleting } = hosts[index];
  if (!fate || (fate === 'removed' && !hasQuorum(hosts))) return hosts;
  const gone = deleting ? { deleting: false, noMachine: true, noNode: true } : {};
  return hosts.with(index, {
    ...hosts[index],
    ...gone,
    fate: undefined,
    down: true,
    ...(fate === 'removed' && { noMember: true }),
  });
}

const rarely = (oneIn) => fc.nat(oneIn - 1).map((roll) => roll === oneIn - 1);
const anyHost = fc.record({
  down: rarely(5),
  learner: rarely(9),
  noMember: rarely(12),
  noHook: rarely(4),
  hash: rarely(12).map((odd) => ({ hash: odd ? 2 : 1 })),
});
const anyCluster = fc.array(anyHost, { minLength: 1, maxLength: 7, size: 'max' }).filter(hasQuorum);
const anyFlavour = fc.constantFrom(undefined, 'k3s', 'openshift');

describe('against a model of etcd', () => {
  test('no admitted sequence loses quorum', () => {
    const events = fc.array(fc.tuple(fc.nat(6), fc.constantFrom(...STEPS, 'complete')), { maxLength: 14, size: 'max' });
    let admitted = 0;
    const property = fc.property(anyCluster, anyFlavour, events, fc.nat(6), (start, flavour, sequence, first) => {
      let hosts = start;
      const atLast = start.map((_, index) => [first + index, 'complete']);
      for (const [pick, event] of [...sequence, ...atLast]) {
        const index = pick % hosts.length;
        const next = event === 'complete' ? complete(hosts, index) : admit(hosts, index, event, flavour);
        if (next && event !== 'complete') admitted++;
        hosts = next ?? hosts;
        expect(hasQuorum(hosts), `after ${event} of cp-${index + 1}`).toBe(true);
      }
    });
    fc.assert(property, { seed: SEED, numRuns: 250 });
    expect(admitted).toBeGreaterThan(250);
  });

  test('every state that etcd can recover from has an admitted way out', () => {
    const isOdd = (host) => !host.down && host.hash.hash === 2;
    const isBroken = (host) => !host.gone && (host.down || host.noMember || isOdd(host));
    const isGood = (host) => !isBroken(host);
    const recoverable = anyCluster.filter(
      (hosts) => votersOf(hosts).filter(isGood).length * 2 > votersOf(hosts).length,
    );
    let repairs = 0;
    const property = fc.property(recoverable, (start) => {
      let hosts = start.map((host) => ({ ...host, noHook: false }));
      while (hosts.some(isBroken)) {
        const ways = hosts.map((host, index) => isBroken(host) && admit(hosts, index, 'delete-machine'));
        const index = ways.findIndex(Boolean);
        expect(index).not.toBe(-1);
        hosts = complete(ways[index], index).map((host, at) => (at === index ? { ...host, gone: true } : host));
        repairs++;
      }
      expect(hasQuorum(hosts)).toBe(true);
    });
    fc.assert(property, { seed: SEED, numRuns: 300 });
    expect(repairs).toBeGreaterThan(150);
  });
});
