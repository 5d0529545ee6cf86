// Removals of many pods at once. The lab tests compare their outcomes at a small size, and the benchmark times them.
import { outputOf } from '../process.ts';
import { sleep } from '../wait.ts';
import { addNodePair, Application, type Arm, cordon } from './application.ts';
import type { Observer } from './observer.ts';
import { serverCounts } from './server-metrics.ts';

export interface Cost {
  /** Until every application is whole again. */
  seconds: number;
  requests: number;
  failedOpen: number;
  /** The fewest pods that any one application had serving. */
  leastServing: number;
}

const TIMEOUT_MS = 120_000;
/** By then the controller is at work on the large Deployment. */
const BYSTANDER_AFTER_MS = 500;

/** The counts are the whole server's, so nothing else may run in the lab meanwhile. */
async function costOf({ lab }: Observer, applications: Application[], action: () => Promise<unknown>): Promise<Cost> {
  for (const application of applications) application.leastServing = application.serving().length;
  const before = await serverCounts(lab);
  const started = performance.now();
  await action();
  await Promise.all(applications.map((application) => application.untilWhole(TIMEOUT_MS)));
  const seconds = (performance.now() - started) / 1000;
  const after = await serverCounts(lab);
  return {
    seconds,
    requests: after.requests - before.requests,
    failedOpen: after.failedOpen - before.failedOpen,
    leastServing: Math.min(...applications.map(({ leastServing }) => leastServing)),
  };
}

export function restart(observer: Observer, application: Application): Promise<Cost> {
  return costOf(observer, [application], () => application.restart());
}

/** Meanwhile the bystander, which is never protected, gains a pod. */
export async function scaleDown(
  observer: Observer,
  application: Application,
  replicas: number,
  bystander: Application,
): Promise<Cost & { bystanderSeconds: number }> {
  let bystanderSeconds = NaN;
  const cost = await costOf(observer, [application], async () => {
    await application.scale(replicas);
    await sleep(BYSTANDER_AFTER_MS);
    const started = performance.now();
    await bystander.scale(bystander.pods().length + 1);
    await bystander.untilWhole(TIMEOUT_MS);
    bystanderSeconds = (performance.now() - started) / 1000;
  });
  return { ...cost, bystanderSeconds };
}

/** `kubectl drain` of a Node that holds every pod of each Service, so that each has a last backend to replace. */
export async function drainFullNode(
  observer: Observer,
  arm: Arm,
  namespace: string,
  { services, replicas, sleepSeconds }: { services: number; replicas: number; sleepSeconds?: number },
): Promise<Cost> {
  const { lab } = observer;
  const nodes = await addNodePair(lab, namespace);
  const [full, spare] = nodes;
  await cordon(lab, spare);
  const applications = await Promise.all(
    Array.from({ length: services }, async (_, index) => {
      const application = await Application.create(observer, arm, {
        namespace,
        name: `app-${index}`,
        nodes,
        sleepSeconds,
      });
      return application.start(replicas);
    }),
  );
  await cordon(lab, spare, false);
  const cost = await costOf(observer, applications, async () => outputOf(await lab.kubectl(['drain', full])));
  if (applications.some((application) => application.pods().some((pod) => pod.spec?.nodeName === full))) {
    throw new Error(`The drain left pods on ${full}.`);
  }
  return cost;
}
