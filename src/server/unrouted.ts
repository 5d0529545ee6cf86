import { sleep, within } from '../base/waiting.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import { readInto } from '../kube/read.ts';
import { routesOf, SERVICE_NAME_LABEL } from '../kube/routing.ts';
import { Store } from '../kube/store.ts';
import type { Sources } from '../topology/sources.ts';

const AT_MOST_MS = 15_000;
/** For API servers and kube-proxy to see what this replica has just seen. */
const SETTLE_MS = 2000;

/** Waits until the guard's own Service no longer routes to this pod. Resolves with whether it saw that. */
export async function untilUnrouted(sources: Sources, podName: string): Promise<boolean> {
  const { namespace } = sources;
  const queries = [
    { kind: 'Endpoints', namespace, name: GUARD_NAME },
    { kind: 'EndpointSlice', namespace, labelSelector: `${SERVICE_NAME_LABEL}=${GUARD_NAME}` },
  ] as const;
  const unrouted = await within(AT_MOST_MS, undefined, async (signal) => {
    while (!signal.aborted) {
      const view = new Store();
      const read = await readInto(view, sources, queries, signal).catch(() => false);
      if (read && !routesOf(view, namespace, GUARD_NAME).some(({ pod }) => pod?.name === podName)) return true;
      await sleep(200, signal);
    }
    return false;
  });
  if (unrouted) await sleep(SETTLE_MS);
  return unrouted;
}
