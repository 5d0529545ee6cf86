import type { V1Endpoints, V1Pod } from '@kubernetes/client-node';
import type { Backend } from '../backends.ts';
import { follow } from '../follow.ts';
import { type Lab, startLab } from '../lab.ts';
import type { LoadResult } from '../load.ts';
import { outputOf } from '../process.ts';
import { resourcePath } from '../resources.ts';
import { untilSleepsAdded } from '../sleeps.ts';
import { sleep, until } from '../wait.ts';
import { heading, moment, say, seconds, strip, table } from './output.ts';

const STALL_MS = 8000;
const RATE = 90;
const UNROUTED = 'pod out of the endpoints';
const RUNS = [
  { title: 'Unguarded', namespace: 'unguarded' },
  { title: 'With a 5 s preStop sleep', namespace: 'pre-stop', preStopSeconds: 5 },
  { title: 'Guarded', namespace: 'guarded', guarded: true },
];

interface Outcome extends LoadResult {
  drainMs: number;
}

/** True if the guarded drain lost no request. */
export async function drainDemo(): Promise<boolean> {
  heading('Draining a node');
  say(
    `An aggregated API with two replicas takes ${RATE} requests a second through the API server. One replica's node ` +
      `is drained, and the endpoint controllers are ${STALL_MS / 1000} s late to react, as on a busy control plane.`,
  );
  say();
  say('Starting etcd, kube-apiserver, the controller manager and the scheduler...');
  const lab = await startLab();
  try {
    const rows = [['', 'failed', 'requests', 'drain time']];
    let passed = false;
    for (const [index, { title, guarded, ...options }] of RUNS.entries()) {
      say();
      say(`${index + 1}/${RUNS.length} ${title}`);
      const backend = await lab.deployAggregatedApi({ name: 'metrics', ...options });
      if (guarded) await protect(lab, backend);
      const { failed, sent, drainMs } = await drain(lab, backend);
      rows.push([title, String(failed), String(sent), seconds(drainMs)]);
      if (guarded) passed = failed === 0;
      else await remove(lab, backend);
    }
    say();
    table(rows);
    return passed;
  } catch (error) {
    console.error(lab.diagnostics());
    throw error;
  } finally {
    await lab.stop();
  }
}

/** Starts the guard, then restarts the pods so that they get its sleep. */
async function protect(lab: Lab, backend: Backend): Promise<void> {
  say('Starting `interlock serve`, and restarting the pods under it...', '  ');
  await lab.startGuard();
  await untilSleepsAdded([lab.api], backend.namespace, backend.name);
  const deployment = ['--namespace', backend.namespace, `deployment/${backend.name}`];
  outputOf(await lab.kubectl(['rollout', 'restart', ...deployment]));
  outputOf(await lab.kubectl(['rollout', 'status', ...deployment]));
  await backend.untilSettled();
}

async function remove(lab: Lab, backend: Backend): Promise<void> {
  await backend.remove();
  outputOf(await lab.kubectl(['delete', 'deployment,pod', '--all', '--force', '--namespace', backend.namespace]));
  await until('its pods to go', async () => (await backend.pods()).length === 0);
}

async function drain(lab: Lab, backend: Backend): Promise<Outcome> {
  const [victim] = await backend.pods();
  const node = victim?.spec?.nodeName;
  if (!victim || !node) throw new Error('The backend has no scheduled pod.');
  const load = backend.load({ rate: RATE });
  const note = (what: string): void => moment(Date.now() - load.startedAt, what);
  const seen = narrate(lab, victim, note);
  await sleep(1000);

  const startedAt = Date.now();
  lab.controllers.endpoints.pause();
  note(`endpoint controllers frozen; kubectl drain ${node}`);
  const [drainMs] = await Promise.all([
    lab.kubectl(['drain', node]).then((result) => {
      outputOf(result);
      note('drain finished');
      return Date.now() - startedAt;
    }),
    // kubectl takes a while to start, so the stall is timed from the first change to the pod.
    until('the drain to reach the pod', () => seen.size > 0)
      .then(() => lab.stallEndpoints(STALL_MS))
      .then(() => note('endpoint controllers running again')),
  ]);
  await until('the pod to leave the endpoints', () => seen.has(UNROUTED));
  await sleep(1000);

  const result = await load.stop();
  strip(result);
  const [first] = result.failures;
  say(`${result.failed} of ${result.sent} requests failed. The drain took ${seconds(drainMs)}.`, '  ');
  if (first) say(`The first: ${first.error}`, '  ');
  outputOf(await lab.kubectl(['uncordon', node]));
  return { ...result, drainMs };
}

/** Says what happens to the pod. Returns the set of things said, which grows. */
function narrate(lab: Lab, victim: V1Pod, note: (what: string) => void): ReadonlySet<string> {
  const seen = new Set<string>();
  const tell = (what: string): void => {
    if (!seen.has(what)) note(what);
    seen.add(what);
  };
  const { namespace, uid } = victim.metadata ?? {};
  follow<V1Pod>(lab.site, lab.api, resourcePath('Pod', namespace), (pod, deleted) => {
    if (pod.metadata?.uid !== uid) return;
    if (deleted) tell('pod stopped');
    else if (pod.metadata?.deletionTimestamp) tell('pod evicted');
  });
  follow<V1Endpoints>(lab.site, lab.api, resourcePath('Endpoints', namespace), ({ subsets = [] }) => {
    const routed = subsets.flatMap((subset) => subset.addresses ?? []);
    if (!routed.some((address) => address.targetRef?.uid === uid)) tell(UNROUTED);
  });
  return seen;
}
