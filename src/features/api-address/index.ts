import pLimit from 'p-limit';
import { causeOf } from '../../base/errors.ts';
import { Bell } from '../../base/waiting.ts';
import { Prober } from './prober.ts';
import { isSelfHosted, workloadKey } from '../../topology/locate.ts';
import { isGoing } from '../../topology/removal.ts';
import { CLUSTER_API_ADDRESS, CLUSTER_MODE } from '../../kube/marks.ts';
import type { Cluster } from '../../kube/objects/hosts.ts';
import type { Kind } from '../../kube/kinds.ts';
import { modeOf } from '../../config/mode.ts';
import { holderMatches } from './rules/matches.ts';
import type { Duty, Runtime } from '../../engine/feature.ts';
import { correct } from './repair/correction.ts';
import { Keeper } from './repair/keeper.ts';

const LEAST_PAUSE_MS = 500;
const MOST_PAUSE_MS = 10_000;
/** A look at a workload cluster costs it requests, since it is not watched. */
const WORKLOAD_SLOWDOWN = 3;
const WORKLOADS_AT_ONCE = 4;

export function addressDuty(runtime: Runtime): Duty {
  const prober = new Prober(runtime.now, 0);
  return {
    matches: (view) => holderMatches(view, 'mutate'),
    mutate: (change, signal) =>
      change.type === 'write'
        ? correct(change, runtime.cluster.view.fork(), { sources: runtime, prober, signal })
        : undefined,
    async lead(signal) {
      await Promise.all([keepHome(runtime, prober, signal), keepWorkloads(runtime, prober, signal)]);
    },
  };
}

function keepHome(runtime: Runtime, prober: Prober, signal: AbortSignal): Promise<void> {
  const keeper = new Keeper(runtime, prober);
  return inRounds(runtime, { wakeOn: 'ConfigMap', slowdown: 1, signal }, async () => {
    if (modeOf(runtime.config(), 'api-address') === 'off') return;
    await keeper.tend(signal).catch((error) => logFailure(runtime, error, signal));
  });
}

function keepWorkloads(runtime: Runtime, prober: Prober, signal: AbortSignal): Promise<void> {
  let keepers = new Map<string, Keeper>();
  const looking = pLimit(WORKLOADS_AT_ONCE);
  const repairing = pLimit(1);
  return inRounds(runtime, { slowdown: WORKLOAD_SLOWDOWN, signal }, async () => {
    keepers = new Map(
      declaredWorkloads(runtime).map(({ metadata: { namespace, name } }) => {
        const key = workloadKey({ namespace, name });
        return [key, keepers.get(key) ?? new Keeper(runtime, prober, { namespace, name })];
      }),
    );
    const rounds = [...keepers].map(async ([key, keeper]) => {
      try {
        if (await looking(() => keeper.inspect(signal))) await repairing(() => keeper.tend(signal));
      } catch (error) {
        logFailure(runtime, error, signal, key);
      }
    });
    await Promise.all(rounds);
  });
}

/** Only these can be repaired, so no other workload cluster is looked at. */
function declaredWorkloads({ cluster: { view }, config }: Runtime): Cluster[] {
  return view.list('Cluster').filter((cluster) => {
    const { metadata, spec } = cluster;
    if (!metadata.annotations[CLUSTER_API_ADDRESS] || spec.paused || isGoing(cluster)) return false;
    return (
      modeOf(config(), 'api-address', metadata.annotations[CLUSTER_MODE]) !== 'off' && !isSelfHosted(view, metadata)
    );
  });
}

/** Six rounds fit in `failingFor`, within limits, so that a failure that long has been seen again and again. */
async function inRounds(
  { cluster, config }: Runtime,
  { wakeOn, slowdown, signal }: { wakeOn?: Kind; slowdown: number; signal: AbortSignal },
  round: () => Promise<void>,
): Promise<void> {
  const bell = new Bell();
  const stop = cluster.onChange(wakeOn ? [wakeOn] : [], bell.ring);
  while (!signal.aborted) {
    if (cluster.filled) await round();
    const pause = Math.min(MOST_PAUSE_MS, Math.max(LEAST_PAUSE_MS, config().apiAddress.failingFor / 6));
    await bell.wait(cluster.filled ? pause * slowdown : LEAST_PAUSE_MS, signal);
  }
  stop();
}

function logFailure({ log }: Runtime, error: unknown, signal: AbortSignal, cluster?: string): void {
  if (!signal.aborted) log.warn({ cluster, cause: causeOf(error) }, 'cannot read the holders of the API address');
}
