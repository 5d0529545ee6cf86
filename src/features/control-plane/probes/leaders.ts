// Whether the controller manager and the scheduler have a leader. Only commands ask: each Lease is written every 2 s,
// which is too often to watch, and a review has no time to read one twice.
import * as z from 'zod';
import { sleep } from '../../../base/waiting.ts';
import { getObject } from '../../../kube/api/get.ts';
import type { Lease } from '../../../kube/objects/hosts.ts';
import { gapFor, type Reader } from '../../../kube/read.ts';
import type { Store } from '../../../kube/store.ts';
import { type ClusterView, type Derivation, evidencePart } from '../../../kube/view.ts';
import { type ControllerName, CONTROLLERS, type Distribution } from '../../../topology/distributions/distribution.ts';
import { distributionOf } from '../../../topology/roles.ts';

/** By the name of each Lease that exists: for how many milliseconds it has been expired. 0 while it is held. */
export const leaderlessEvidence = z.record(z.string(), z.number());

export const LEADERLESS = evidencePart<z.output<typeof leaderlessEvidence>>('leaderless');

/** A standby looks every 2 to 4.4 s, so it sees both the last renewal and the expiry late. */
const TAKEN_WITHIN_MS = 10_000;
/** Longer than a leader takes to renew. */
const RENEWED_WITHIN_MS = 3000;
/** Files are saved one by one. */
const SAVING_MS = 2 * 60_000;

export async function readLeaders(view: Store, reader: Reader, signal: AbortSignal): Promise<void> {
  const distribution = distributionOf(view);
  if (distribution.embedsControllers) return;
  const leaderless: Record<string, number> = {};
  const readOne = async (name: ControllerName): Promise<void> => {
    const lease = leaseOf(distribution, name);
    const read = (): Promise<Lease | undefined> => getObject(reader.client, 'Lease', lease, { signal });
    try {
      const first = await read();
      if (!first) return;
      const looksExpired = expiredFor(first, reader.now()) > TAKEN_WITHIN_MS;
      if (!looksExpired) {
        leaderless[name] = 0;
        return;
      }
      // Its holder's clock may be behind, so a Lease that looks old gets the time to be renewed.
      await sleep(RENEWED_WITHIN_MS, signal);
      const second = await read();
      const isAbandoned = second?.metadata.resourceVersion === first.metadata.resourceVersion;
      leaderless[name] = isAbandoned ? expiredFor(first, reader.now()) : 0;
    } catch (error) {
      view.gaps.push({ ...gapFor({ kind: 'Lease', ...lease }, error), remedy: 'Let this user "get" that Lease.' });
    }
  };
  await Promise.all(CONTROLLERS.map(readOne));
  LEADERLESS.set(view, leaderless);
}

/** For how long it has had no leader: 0 if it has one, and undefined if no Lease shows that. */
export function leaderlessFor(
  view: ClusterView,
  distribution: Distribution,
  name: ControllerName,
  now: number,
): number | undefined {
  const read = LEADERLESS.in(view);
  if (read) return read[name];
  const lease = view.saved ? view.get('Lease', leaseOf(distribution, name).namespace, name) : undefined;
  if (!lease?.spec.renewTime) return undefined;
  // Leases are saved together, and other files may be from much later.
  const savedAt = view.derive(LAST_RENEWAL) || now;
  return expiredFor(lease, savedAt) > SAVING_MS ? expiredFor(lease, now) : 0;
}

/** Of any Lease but the controllers' own. 0 if there is none. */
const LAST_RENEWAL: Derivation<number> = {
  kinds: ['Lease'],
  compute: (view) =>
    view
      .list('Lease')
      .filter(({ metadata }) => !CONTROLLERS.some((name) => name === metadata.name))
      .reduce((last, { spec }) => Math.max(last, Date.parse(spec.renewTime ?? '') || 0), 0),
};

function leaseOf(distribution: Distribution, name: ControllerName): { namespace: string; name: string } {
  const own = name === 'kube-scheduler' ? distribution.schedulerNamespace : undefined;
  return { namespace: own ?? 'kube-system', name };
}

function expiredFor({ spec: { renewTime = '', leaseDurationSeconds = 15 } }: Lease, now: number): number {
  return now - Date.parse(renewTime) - leaseDurationSeconds * 1000;
}
