import type { Gatherer } from '../../engine/feature.ts';
import { getObject } from '../../kube/api/get.ts';
import type { PodRemoval } from '../../kube/change.ts';
import { MANAGED } from '../../kube/marks.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import type { Query } from '../../kube/query.ts';
import { type Reader, readInto } from '../../kube/read.ts';
import { SERVICE_NAME_LABEL } from '../../kube/routing.ts';
import { selectorText } from '../../kube/selectors.ts';
import type { Store } from '../../kube/store.ts';
import type { Sources } from '../../topology/sources.ts';
import { holdOf } from './holds.ts';
import { protectedServices, servicesSelecting } from './protection.ts';

/** A watch can lag, or fall silent, so a protected pod is judged on what the API server says now. */
export function podGatherer(sources: Sources): Gatherer {
  return {
    async gather(view, question, signal) {
      if (question.type === 'remove-pod' && mayBeProtected(view, question))
        await readPod(view, sources, question, signal);
    },
  };
}

function mayBeProtected(view: Store, { by, namespace, name, pod }: PodRemoval): boolean {
  if (pod) return isLive(pod) && servicesSelecting(view, pod).length > 0;
  return by === 'question' || (protectedServices(view).has(namespace) && !view.leftOut('Pod', namespace, name));
}

/** Reads a pod afresh into `view`, a fork, with all that decides whether it may go. */
export async function readPod(
  view: Store,
  reader: Reader,
  { namespace, name }: { namespace: string; name: string },
  signal: AbortSignal,
): Promise<Pod | undefined> {
  const pod = await getObject(reader.client, 'Pod', { namespace, name }, { signal });
  if (pod && isLive(pod)) await readInto(view, reader, surroundingsOf(view, pod), signal);
  view.cover({ kind: 'Pod', namespace, name }, { at: reader.now() });
  // The lists came later than the pod, and may hold a newer one.
  const listed = view.get('Pod', namespace, name);
  if (pod && !listed) view.put('Pod', pod);
  return listed ?? pod;
}

function surroundingsOf(view: Store, pod: Pod): Query[] {
  const { namespace } = pod.metadata;
  const services = servicesSelecting(view, pod).map(({ service }) => service);
  if (services.length === 0) return [];
  const names = services.map(({ metadata }) => metadata.name);
  const routing: Query[] = [
    { kind: 'EndpointSlice', namespace, labelSelector: `${SERVICE_NAME_LABEL} in (${names.join()})` },
    ...names.map((name): Query => ({ kind: 'Endpoints', namespace, name })),
  ];
  if (holdOf(pod)?.withdrawnBy) return routing;
  const selectors = [MANAGED, ...services.map(({ spec }) => selectorText(spec.selector))];
  return [
    ...routing,
    { kind: 'PodDisruptionBudget', namespace },
    ...[...new Set(selectors)].map((labelSelector): Query => ({ kind: 'Pod', namespace, labelSelector })),
  ];
}
