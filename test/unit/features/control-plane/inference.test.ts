import { describe, expect, test } from 'vitest';
import { checked, clusterOf, healthy, judged, removal } from './fixtures.ts';

const answers = { ready: true };
const unreached = { cause: 'no answer in time' };
const probed = (...probes) => ({
  live: true,
  evidence: { apiServers: probes.map((probe, index) => ({ url: `https://192.0.2.1${index + 1}:6443`, ...probe })) },
});
const blind = probed(unreached, unreached, unreached);
const leases = (...ages) => ages.map((leaseAge) => ({ leaseAge }));
const silent = { silent: true, unrouted: true };
const shared = Array(3)
  .fill({ flags: ['--advertise-address=192.0.2.11'], unrouted: true })
  .with(0, { flags: ['--advertise-address=192.0.2.11'] });

// Each row cordons cp-2 with no answer from etcd: what it shows, the hosts, the verdict, and the options.
// prettier-ignore
const ROWS = [
  ['every API server answers', healthy(3), 'allow', probed(answers, answers, answers)],
  ['a member has just stopped, and /readyz has not noticed', healthy(3), 'unknown', probed(answers, answers, { ready: true, silent: true })],
  ['an API server fails its etcd check', healthy(3), 'deny', probed(answers, answers, { ready: false, failing: ['etcd'] })],
  ['all fail it, as in an election', healthy(3), 'unknown', probed(...Array(3).fill({ ready: false, failing: ['etcd'] }))],
  ['an API server is shutting down', healthy(3), 'unknown', probed(answers, answers, { ready: false, failing: ['shutdown'] })],
  ['a link is cut', healthy(3), 'unknown', probed(answers, answers, { silent: true })],
  ['only a kubelet has stopped', healthy(3, { 3: { silent: true } }), 'allow', probed(answers, answers, answers)],
  ["an API server answers, from another cluster's data", healthy(3, { 3: silent }), 'unknown', probed(answers, answers, answers)],
  ['a kubelet is silent', healthy(3, { 3: silent }), 'unknown'],
  ['its own kubelet is silent', healthy(3, { 2: silent }), 'allow'],
  ['a kubelet reports its etcd pod', healthy(3, { 3: { down: true } }), 'deny'],
  ['no API server can be reached from here', healthy(3), 'allow', blind],
  ['the same, and one has left the endpoints', healthy(3, { 3: { unrouted: true } }), 'unknown', blind],
  ["the same, and a host's clock is behind", leases(1, 5, 90), 'allow', blind],
  ["the same, and a host's clock is ahead", leases(1, 5, -90), 'allow', blind],
  ['the same, and all advertise one address', shared, 'allow', blind],
  ['saved with current Leases', leases(0, 4, 10), 'allow'],
  ['saved with Leases from an hour before', leases(3600, 3604, 3610), 'allow'],
  ['saved with a Lease that has lapsed', leases(0, 4, 30), 'unknown'],
  ['OpenShift, whose API server says nothing of its member', healthy(3, { 3: { down: true } }), 'deny', { flavour: 'openshift', ...probed(answers, answers, answers) }],
  ['OpenShift, while an API server restarts', healthy(3, { 3: { unrouted: true } }), 'allow', { flavour: 'openshift' }],
  ['five hosts, one of them silent', healthy(5, { 3: silent }), 'allow'],
];

describe("members' health, with no answer from etcd", () => {
  const viewOf = (hosts, options) => clusterOf(hosts, { etcd: false, ...options });
  const cordon = (hosts, options) => judged(viewOf(hosts, options), removal('cordon', 2, hosts, options));

  test.each(ROWS.map(([name, ...row]) => [name, row]))('%s', (_, [hosts, expected, options]) => {
    expect(cordon(hosts, options).verdict).toBe(expected);
  });

  test('a silent host is reported, and nothing advises removing its member', () => {
    const hosts = healthy(3, { 1: silent, 3: silent });
    const found = checked(viewOf(hosts)).filter(({ severity }) => severity !== 'info');
    expect(found).toMatchObject(
      ['cp-1', 'cp-3'].map((name) => ({ object: `node/${name}`, message: expect.stringContaining('may be down') })),
    );
    expect(JSON.stringify(found) + cordon(hosts).text).not.toMatch(/member remove|kubectl delete|snapshot|lost quorum/);
  });

  test("when the guard's own reads hang, the answer names the server that is silent", () => {
    const { evidence } = probed(answers, answers, { silent: true });
    const { verdict, text } = cordon(healthy(3), { live: true, evidence: { ...evidence, readFailure: 'no answer' } });
    expect(verdict).toBe('unknown');
    expect(text).toContain('The API server on cp-3 serves no reads.');
    expect(text).not.toContain("guard's access");
  });

  test('an answer says what it lacks', () => {
    expect(cordon(healthy(3)).text).toContain('The save lacks the Leases of kube-node-lease');
    expect(cordon(leases(0, 4, 10)).text).not.toContain('lacks');
    expect(cordon(healthy(3), blind).text).toContain('can take 25 s to show');
    expect(cordon(healthy(3), probed(answers, answers, answers)).text).not.toContain('to show');
  });
});
