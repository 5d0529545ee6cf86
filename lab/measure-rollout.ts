// Usage: tsx lab/run.ts tsx lab/measure-rollout.ts SETUP
// Replaces three hosts under two streams of requests, and prints what docs/contributing/figures.md reports.
import { installClusterApi } from './cluster-api/cluster-api.ts';
import { QUICK } from './cluster-api/loop.ts';
import { HAPROXY_NAMES, startHaproxy } from './haproxy.ts';
import { CONTROL_PLANE_ROLE } from './kubeadm.ts';
import { startLab } from './lab.ts';
import { guardControlPlane, HOOK_VERSION, NEXT_VERSION, rollOut } from './rollout.ts';

interface Setup {
  /** Undefined: no guard. */
  retire?: boolean;
  shutdownDelay?: string;
  /** An upgrade through a ClusterClass at Cluster API's own pace, with protected pods on the hosts for it to drain. */
  trueSpeed?: boolean;
}

const SETUPS = new Map<string, Setup>([
  ['unguarded', {}],
  ['retire-off', { retire: false }],
  ['retire', { retire: true }],
  ['retire-delay', { retire: true, shutdownDelay: '10s' }],
  ['true-speed', { retire: true, shutdownDelay: '10s', trueSpeed: true }],
]);
const HOSTS = 3;
const RATE = 25;
const SHUTDOWN_MS = 3000;
const ON_HOSTS = { key: CONTROL_PLANE_ROLE, operator: 'Exists' };

async function measure({ retire, shutdownDelay, trueSpeed }: Setup): Promise<void> {
  const lab = await startLab({
    hosts: HOSTS,
    workers: 0,
    certSANs: HAPROXY_NAMES,
    apiServerFlags: shutdownDelay ? { 'shutdown-delay-duration': shutdownDelay } : {},
  });
  try {
    const pace = trueSpeed ? { clusterClass: true, kubernetesVersion: HOOK_VERSION } : { timeScale: QUICK };
    const capi = await installClusterApi(lab, { shutdownMs: SHUTDOWN_MS, ...pace });
    const haproxy = await startHaproxy(lab, 2 * HOSTS);
    const guard = retire === undefined ? undefined : await guardControlPlane(capi, retire);
    const backend = trueSpeed ? await lab.deployAggregatedApi({ podSpec: { tolerations: [ON_HOSTS] } }) : undefined;
    if (backend) await lab.untilGuarded(backend.namespace);
    const check = await lab.interlock(['check', ...(guard ? ['--config', guard.configFile] : [])]);
    console.log(`$ interlock check\n${check.stdout}${check.stderr}`);

    capi.onStep = ({ at, machine, what }) => console.log(new Date(at).toISOString().slice(11, 21), machine, what);
    const start = trueSpeed ? () => capi.startUpgrade(NEXT_VERSION) : undefined;
    const { durationMs, traffic } = await rollOut(capi, [{ rate: RATE }, { rate: RATE, server: haproxy }], start);
    console.log(`\nThe rollout took ${Math.round(durationMs / 1000)} s.`);
    for (const [index, { timeline, failures, startedAt, ...counts }] of traffic.entries()) {
      const secondsWithFailures = timeline.filter(({ failed }) => failed > 0).length;
      const errors = [...new Set(failures.map(({ error }) => error))];
      console.log(index === 0 ? 'endpoints' : 'haproxy', { ...counts, secondsWithFailures, errors });
    }
  } finally {
    await lab.stop();
  }
}

const setup = SETUPS.get(process.argv[2] ?? '');
if (setup) {
  await measure(setup);
} else {
  console.error(`Name one setup: ${[...SETUPS.keys()].join(', ')}.`);
  process.exitCode = 2;
}
