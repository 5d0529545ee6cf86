import { serverCounts } from '../../lab/compare/server-metrics.ts';
import { type Lab, until } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { measureStarts, STARTS_HEADER, startsRow } from '../restarts.ts';
import { inLab, inParallel } from '../scene.ts';
import { figure } from '../stats.ts';

const NAMESPACES = 1000;
const REPLICAS = 2;

export function namespaces(): Promise<Result> {
  return inLab({}, async (lab) => {
    await inParallel(NAMESPACES, 16, (index) => addTeam(lab, `team-${index}`));
    const count = async (kind: string): Promise<number> => (await lab.api.list(kind, { labelSelector: 'app' })).length;
    const filled = async (): Promise<boolean> =>
      (await count('EndpointSlice')) >= NAMESPACES && (await count('Pod')) === NAMESPACES * REPLICAS;
    await until('the controllers to make every pod and slice', filled, 180_000);

    const before = await serverCounts(lab);
    const guard = await lab.startGuard();
    for (const index of [0, NAMESPACES - 1]) await lab.untilGuarded(`team-${index}`);
    const starts = await measureStarts(guard);
    const watches = (await serverCounts(lab)).watches - before.watches;
    const [slowest, peak] = [Math.max(...starts.readyS), Math.max(...starts.peak)];
    return {
      tables: [
        [
          [...STARTS_HEADER, 'Watches'],
          [...startsRow(`${figure(NAMESPACES)} protected namespaces`, starts), figure(watches)],
        ],
      ],
      targets: [
        { target: 'Ready in 20 s', measured: `at worst ${figure(slowest, 1)} s`, met: slowest <= 20 },
        { target: 'Peak under 200 MiB', measured: `at worst ${figure(peak)} MiB`, met: peak < 200 },
      ],
    };
  });
}

/** The pods are never scheduled, because a lab runs only a few hundred. */
function addTeam(lab: Lab, namespace: string): Promise<void> {
  const labels = { app: 'app' };
  const metadata = { name: 'app', namespace, labels };
  const selector = { matchLabels: labels };
  const template = {
    metadata: { labels },
    spec: { schedulerName: 'none', containers: [{ name: 'app', image: 'idle' }] },
  };
  return lab.api.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { ...metadata, annotations: { 'kube-interlock.dev/protect': 'true' } },
      spec: { selector: labels, ports: [{ port: 80 }] },
    },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: { selector, maxUnavailable: 1 } },
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas: REPLICAS, selector, template } },
  );
}
