import { ignoring } from './api/errors.ts';
import { getObject } from './api/get.ts';
import { pathTo } from './api/paths.ts';
import { parseObject } from './kinds.ts';
import { OWN_LABELS } from './marks.ts';
import { microTime } from './objects/fields.ts';
import type { Lease } from './objects/hosts.ts';
import type { Reader } from './read.ts';

/** The label on every reservation. */
export const RESERVATION = 'kube-interlock.dev/reservation';

export interface Claim {
  namespace: string;
  name: string;
  /** What the reservation is for, such as a pod's UID. Claiming it again renews it. */
  holder: string;
  seconds: number;
}

export type Reservation = { won: true; lease: Lease } | { won: false; holder: string };

/**
 * Takes a Lease by compare-and-swap, so that of several replicas exactly one wins. `isOver` lets the caller take a
 * reservation before it expires, on evidence that its holder is done.
 */
export async function reserve(
  { client, now }: Reader,
  { namespace, name, holder, seconds }: Claim,
  signal: AbortSignal,
  isOver: (lease: Lease) => boolean = () => false,
): Promise<Reservation> {
  const path = pathTo('Lease', namespace, name);
  for (;;) {
    const current = await getObject(client, 'Lease', { namespace, name }, { signal });
    const other = current?.spec.holderIdentity;
    if (current && other && other !== holder && isHeld(current, now()) && !isOver(current)) {
      return { won: false, holder: other };
    }
    const lease = {
      metadata: {
        name,
        resourceVersion: current?.metadata.resourceVersion,
        labels: { ...OWN_LABELS, [RESERVATION]: 'true' },
      },
      spec: { holderIdentity: holder, leaseDurationSeconds: seconds, renewTime: microTime(now()) },
    };
    const written = await (current
      ? client.replace(path, lease, { signal }).catch(ignoring(404, 409))
      : client.create(pathTo('Lease', namespace), lease, { signal }).catch(ignoring(409)));
    if (written) return { won: true, lease: parseObject('Lease', written) };
  }
}

/** Gives a reservation up early, unless someone has taken it since. */
export async function unreserve({ client }: Reader, { metadata }: Lease): Promise<void> {
  const preconditions = { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
  await client.delete(pathTo('Lease', metadata.namespace, metadata.name), { preconditions }).catch(ignoring(404, 409));
}

export function isHeld({ spec }: Lease, now: number): boolean {
  return Date.parse(spec.renewTime ?? '') + (spec.leaseDurationSeconds ?? 0) * 1000 > now;
}
