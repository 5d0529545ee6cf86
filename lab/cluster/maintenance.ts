import { sleep, until } from '../wait.ts';
import type { App } from './app.ts';
import type { Cluster } from './cluster.ts';
import { type HostName, WORKER_NAMES } from './layout.ts';
import { isReady } from './status.ts';

/** Something that an operator does to applications. It resolves once they are whole again. */
export type Maintenance = (cluster: Cluster, apps: App[], round: number) => Promise<void>;

export const LATE_MS = 6000;

export const rollingUpdate: Maintenance = async (cluster, apps) => {
  await Promise.all(
    apps.map(async (app) => {
      const workload = ['--namespace', app.name, `${app.kind}/${app.name}`];
      await cluster.must(['rollout', 'restart', ...workload]);
      await cluster.must(['rollout', 'status', ...workload]);
      await app.untilSettled();
    }),
  );
};

/** Of each worker in turn. */
export const drain: Maintenance = (cluster, apps, round) => onWorker(cluster, apps, round, drainHost);

/** The controllers see nothing of the drain until LATE_MS after it has reached every application. */
export const drainWithLateControllers: Maintenance = (cluster, apps, round) =>
  onWorker(cluster, apps, round, async (_, worker) => {
    const reached = async (app: App): Promise<boolean> =>
      !(await app.pods()).some((pod) => pod.spec?.nodeName === worker && isReady(pod));
    const { drained } = await cluster.withControllersFrozen(async () => {
      const drained = drainHost(cluster, worker);
      const all = async (): Promise<boolean> => (await Promise.all(apps.map(reached))).every(Boolean);
      await Promise.race([drained, until('the drain to reach every application', all)]);
      await sleep(LATE_MS);
      return { drained };
    });
    await drained;
  });

async function drainHost(cluster: Cluster, host: HostName): Promise<void> {
  await cluster.must(['drain', host, '--ignore-daemonsets', '--timeout=100s']);
}

async function onWorker(cluster: Cluster, apps: App[], round: number, empty: typeof drainHost): Promise<void> {
  const worker = WORKER_NAMES[round % WORKER_NAMES.length] ?? 'w-1';
  try {
    await empty(cluster, worker);
  } finally {
    await cluster.must(['uncordon', worker]);
  }
  await Promise.all(apps.map((app) => app.untilSettled()));
}
