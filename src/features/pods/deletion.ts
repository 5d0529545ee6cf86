// A DELETE is never held: every controller answers a refusal differently. One is refused only where that was asked for.
import { shellWord } from '../../base/text.ts';
import type { Settings } from '../../config/config.ts';
import type { Runtime } from '../../engine/feature.ts';
import type { Context, Finding } from '../../engine/rule.ts';
import { isMirror } from '../../kube/objects/workloads.ts';
import { readInto } from '../../kube/read.ts';
import type { ClusterView } from '../../kube/view.ts';
import { isRouted, isServingPod, otherBackends } from './backends.ts';
import { isPerson, type Removal } from './callers.ts';
import { keepsLastBackend, type ProtectedService, serviceName, servicesSelecting } from './protection.ts';
import { surroundingsOf } from './queries.ts';

/** The Services under `lastBackend: refuse` that have a say in this deletion. */
function servicesKeeping(
  view: ClusterView,
  { pod, by, forced, actor }: Removal,
  settings: Settings,
): ProtectedService[] {
  const isPersonsPlainDelete = by === 'delete' && !forced && isPerson(actor);
  if (!isPersonsPlainDelete) return [];
  if (!pod || !isServingPod(pod) || isMirror(pod)) return [];
  return servicesSelecting(view, pod, settings).filter(({ service }) => keepsLastBackend(view, service, settings));
}

export function judgeDeletion(view: ClusterView, removal: Removal, { settings }: Context): Finding[] {
  const { pod, namespace, name } = removal;
  const via = servicesKeeping(view, removal, settings).find(
    ({ service }) => pod && isRouted(view, service, pod) && otherBackends(view, service, pod).length === 0,
  );
  if (!via) return [];
  const message = `${name} is the last ready backend of Service ${serviceName(via)} (${via.reason}), and lastBackend is set to refuse.`;
  const remedy = `Add a replica first, or force it:\nkubectl -n ${shellWord(namespace)} delete pod ${shellWord(name)} --force`;
  return [{ rule: 'last-backend', verdict: 'deny', message, remedy, evidence: { service: serviceName(via) } }];
}

/** `kubectl delete pod a b` outruns any watch, so the backends are read afresh. If they cannot be, the pod goes. */
export async function judgeDeletionAfresh(runtime: Runtime, removal: Removal, signal: AbortSignal): Promise<Finding[]> {
  const settings = runtime.config();
  const view = runtime.cluster.view.fork();
  if (!removal.pod || servicesKeeping(view, removal, settings).length === 0) return [];
  const queries = surroundingsOf(view, [removal.pod], settings);
  const read = await readInto(view, runtime, queries, signal).catch(() => false);
  return read ? judgeDeletion(view, removal, { now: runtime.now(), settings }) : [];
}
