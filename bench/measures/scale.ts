import { type Guard, type Lab, referenceTo, sleep } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { measureStarts, STARTS_HEADER, startsRow } from '../restarts.ts';
import { create, firstPod, inLab, inParallel } from '../scene.ts';
import { figure, interleave, median, medianMs, ratios } from '../stats.ts';
import { addSyntheticPods, type SyntheticPods } from '../synthetic-pods.ts';

const FULL = { nodes: 5000, services: 10_000, pods: 150_000 };
/** With all of them, the API server alone outgrows 20 GiB. */
const REAL_PODS = FULL.pods / 10;
const NAMESPACES = 100;
const PROTECTED = 'protected';

interface Subject {
  lab: Lab;
  guard: Guard;
  pod: string;
  feed: SyntheticPods;
}

export function scale(): Promise<Result> {
  return inLab({}, (smallLab) =>
    inLab({}, async (largeLab) => {
      const [small, large] = [await prepare(smallLab), await prepare(largeLab)];
      await fill(largeLab, FULL.nodes, FULL.services);
      await addPods(largeLab, REAL_PODS);
      const fewPods = await measureStarts(large.guard);
      large.feed.count = FULL.pods - REAL_PODS;
      const full = await measureStarts(large.guard);
      if (large.feed.served < large.feed.count) throw new Error('The guard did not read the synthetic pods.');

      const subjects = { small: () => decisionMs(small), large: () => decisionMs(large) };
      await interleave(3, subjects);
      const times = await interleave(9, subjects);
      const slowdown = median(ratios(times.large, times.small));
      const growth = median(full.resting) / median(fewPods.resting);
      const peak = Math.max(...full.peak);
      return {
        tables: [
          [
            STARTS_HEADER,
            startsRow('5,000 Nodes, 10,000 Services, 15,000 pods', fewPods),
            startsRow('The same, with 150,000 pods', full),
          ],
        ],
        targets: [
          {
            target: 'A dry-run eviction takes at most 1.25× as long as in an empty cluster',
            measured: `${figure(slowdown, 2)}×`,
            met: slowdown <= 1.25,
          },
          { target: 'Peak under 256 MB', measured: `at worst ${figure(peak)} MiB`, met: peak * 2 ** 20 < 256e6 },
          {
            target: 'Ten times the unprotected pods take at most 1.1× the memory',
            measured: `${figure(growth, 2)}×`,
            met: growth <= 1.1,
          },
        ],
      };
    }),
  );
}

async function prepare(lab: Lab): Promise<Subject> {
  const template = await firstPod(await lab.deployService({ name: 'other', namespace: PROTECTED }));
  const feed = await addSyntheticPods(lab, PROTECTED, (index) => {
    const name = `synthetic-${index}`;
    return { ...template, metadata: { ...template.metadata, name, uid: name } };
  });
  // A pod that is older than the guard has no sleep, and so takes the longest way through the rules.
  const pod = referenceTo(await firstPod(await lab.deployAggregatedApi({ name: PROTECTED })));
  const guard = await lab.startGuard({ server: feed.url });
  for (let index = 0; index < NAMESPACES; index++)
    await create(lab, '/api/v1/namespaces', { metadata: { name: `team-${index}` } });
  await sleep(3000);
  // They have nothing more to do here, and would spend both cores on watching the filler.
  await Promise.all(
    [lab.controllers.manager, lab.controllers.endpoints, lab.controllers.scheduler].map((daemon) => daemon.kill()),
  );
  return { lab, guard, pod, feed };
}

async function fill(lab: Lab, nodes: number, services: number): Promise<void> {
  await inParallel(nodes, 32, (index) => {
    const name = `node-${index}`;
    const labels = {
      'kubernetes.io/hostname': name,
      'kubernetes.io/os': 'linux',
      'kubernetes.io/arch': 'amd64',
      'topology.kubernetes.io/zone': `zone-${index % 3}`,
      'node.kubernetes.io/instance-type': 'large',
    };
    const status = {
      addresses: [{ type: 'Hostname', address: name }],
      conditions: ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'Ready'].map((type) => ({
        type,
        status: String(type === 'Ready' ? 'True' : 'False'),
      })),
      images: Array.from({ length: 20 }, (_, image) => ({
        names: [`images.test/application-${image}@sha256:${'0'.repeat(64)}`],
        sizeBytes: 1e8,
      })),
    };
    return create(lab, '/api/v1/nodes', { metadata: { name, labels }, status });
  });
  await inParallel(services, 32, (index) => {
    const labels = { app: `app-${index}` };
    const spec = { clusterIP: 'None', selector: labels, ports: [{ name: 'http', port: 80 }] };
    return create(lab, `/api/v1/namespaces/team-${index % NAMESPACES}/services`, {
      metadata: { name: `app-${index}`, labels },
      spec,
    });
  });
}

/** One in ten shares the protected Service's namespace, as DaemonSet pods share kube-system. */
function addPods(lab: Lab, count: number): Promise<void> {
  return inParallel(count, 32, (index) => {
    const namespace = index % 10 === 0 ? PROTECTED : `team-${index % NAMESPACES}`;
    const metadata = { name: `pod-${index}`, labels: { app: `app-${index % FULL.services}` } };
    return create(lab, `/api/v1/namespaces/${namespace}/pods`, {
      metadata,
      spec: { containers: [{ name: 'app', image: 'app' }] },
    });
  });
}

function decisionMs({ lab, pod }: Subject): Promise<number> {
  return medianMs(30, async () => {
    const { warnings } = await lab.api.evict(pod, { dryRun: true });
    if (!warnings.join().includes('endpoint-withdrawal'))
      throw new Error(`The guard did not decide: ${warnings.join()}`);
  });
}
