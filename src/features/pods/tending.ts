import { sleep } from '../../base/waiting.ts';
import { modeOf } from '../../config/mode.ts';
import type { Runtime } from '../../engine/feature.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { readInto } from '../../kube/read.ts';
import type { ClusterView } from '../../kube/view.ts';
import { isRouted, replicaSetOf } from './backends.ts';
import { readPod } from './gatherer.ts';
import { type Hold, holdOf } from './holds.ts';
import { servicesSelecting } from './protection.ts';
import { report, ruleOf } from './report.ts';
import { type Upkeep, upkeepOf } from './upkeep.ts';
import { deletePod, putBack, writeHold } from './writes.ts';

const CONFIRM_WITHIN_MS = 60_000;

/** By the cache, which is good enough to know when to look. */
export function needsTending(runtime: Runtime, pod: Pod): boolean {
  const hold = holdOf(pod);
  if (!hold || !runtime.cluster.view.covers('Service')) return false;
  const unwatched = !runtime.cluster.view.covers('ReplicaSet', pod.metadata.namespace);
  return upkeep(runtime, runtime.cluster.view, pod, hold) !== undefined && (runtime.cluster.filled || !unwatched);
}

/** Reads a held pod again, and does what its hold needs. Resolves with whether it wrote. `running` outlives the call. */
export async function tend(
  runtime: Runtime,
  { metadata }: Pod,
  signal: AbortSignal,
  running: AbortSignal,
): Promise<boolean> {
  const view = runtime.cluster.view.fork();
  const pod = await readPod(view, runtime, metadata, signal);
  const hold = pod && isLive(pod) ? holdOf(pod) : undefined;
  if (!pod || !hold) return false;
  if (hold.owner && !replicaSetOf(view, pod)) {
    await readInto(view, runtime, [{ kind: 'ReplicaSet', namespace: metadata.namespace }], signal);
  }
  const needed = upkeep(runtime, view, pod, hold);
  switch (needed?.type) {
    case undefined:
      return false;
    case 'note-routing':
      return (await writeHold(runtime, pod, { ...hold, unroutedAt: needed.unroutedAt }, signal)) !== undefined;
    case 'delete':
      if (!(await deletePod(runtime, pod, signal))) return false;
      report(runtime, pod, hold, 'delete', `deleted ${metadata.name}: ${needed.why}.`);
      return true;
    case 'put-back': {
      const free = await putBack(runtime, pod, signal);
      if (!free) return false;
      report(runtime, pod, hold, 'put-back', `put ${metadata.name} back: ${needed.why}.`);
      if (hold.withdrawnBy) void confirmRouted(runtime, free, hold, running);
      return true;
    }
  }
}

function upkeep(runtime: Runtime, view: ClusterView, pod: Pod, hold: Hold): Upkeep | undefined {
  const config = runtime.config();
  return upkeepOf(view, pod, hold, modeOf(config, ruleOf(hold)) === 'enforce', {
    now: runtime.now(),
    settings: config,
  });
}

async function confirmRouted(runtime: Runtime, pod: Pod, hold: Hold, signal: AbortSignal): Promise<void> {
  const { view } = runtime.cluster;
  const { namespace, name } = pod.metadata;
  for (const until = performance.now() + CONFIRM_WITHIN_MS; performance.now() < until;) {
    await sleep(250, signal);
    const current = view.get('Pod', namespace, name);
    // Its ReplicaSet may have preferred the replacement.
    if (signal.aborted || !current || !isLive(current)) return;
    if (servicesSelecting(view, current).every(({ service }) => isRouted(view, service, current))) {
      return report(runtime, pod, hold, 'confirm', `${name} is in rotation again.`);
    }
  }
  report(
    runtime,
    pod,
    hold,
    'confirm',
    `${name} was put back a minute ago and is still not routed. Check its readiness and the endpoint controllers.`,
  );
}
