// What kube-proxy does with a Service's endpoints.
import { parseDuration } from '../../base/duration.ts';
import type { Settings } from '../../config/config.ts';
import { SETTLE } from '../../kube/marks.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { otherBackends } from './backends.ts';
import type { ProtectedService } from './protection.ts';
import { podSettingsIn } from './settings.ts';

/** kube-proxy's own default, which it also uses in place of `0s`. */
const MIN_SYNC_PERIOD_MS = 1000;
/** For the sync itself, and for the requests that were routed just before it. */
const AFTER_SYNC_MS = 1000;

/** What the Service's own annotation asks for. */
export function askedSettleOf({ metadata }: Service): number | undefined {
  return parseDuration(metadata.annotations[SETTLE] ?? '');
}

/** How long a pod stays once its endpoints have dropped it: the longest that any of its Services needs. */
export function settleOf(view: ClusterView, services: readonly ProtectedService[], settings: Settings): number {
  let longestMs = 0;
  for (const { service } of services) {
    const wantedMs = askedSettleOf(service) ?? podSettingsIn(settings).settle;
    const { clusterIP } = service.spec;
    const proxyMs = clusterIP && clusterIP !== 'None' ? minSyncPeriod(view) + AFTER_SYNC_MS : 0;
    longestMs = Math.max(longestMs, wantedMs, proxyMs);
  }
  return longestMs;
}

/** A change that comes just after one sync waits this long for the next. Each proxy mode has a setting of its own. */
function minSyncPeriod(view: ClusterView): number {
  const configuration = view.get('ConfigMap', 'kube-system', 'kube-proxy')?.data['config.conf'] ?? '';
  const periods = configuration.match(/\d[\w.]*/g) ?? [];
  return Math.max(MIN_SYNC_PERIOD_MS, ...periods.map((period) => parseDuration(period) ?? 0));
}

/** The Service's field that keeps traffic on the Node that it arrives at, if one does. */
export function localPolicyOf({ spec }: Service): string | undefined {
  return (['externalTrafficPolicy', 'internalTrafficPolicy'] as const).find((policy) => spec[policy] === 'Local');
}

/**
 * Under a Local policy, a Node with no ready backend goes on using a terminating one while the balancer notices. It
 * drops a withdrawn one at once, and its traffic with it.
 */
export function isLastOnItsNode(view: ClusterView, service: Service, pod: Pod): boolean {
  if (!localPolicyOf(service)) return false;
  return !otherBackends(view, service, pod).some(({ spec }) => spec.nodeName === pod.spec.nodeName);
}
