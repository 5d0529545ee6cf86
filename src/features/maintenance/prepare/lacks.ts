// What a kubeadm control plane lacks for unnoticed maintenance.
import { listOf } from '../../../base/text.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hasMovableManifests } from '../../../topology/distributions/kubeadm.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { ADVISED_DELAY, isDelay, SHUTDOWN_DELAY } from '../../control-plane/index.ts';
import { callsOfApiServer, PROTECTION_KINDS } from '../../pods/index.ts';

export interface Lack {
  flag: string;
  value: string;
  why: string;
  /** The hosts whose API server runs without it. */
  hosts: string[];
  inKubeadmConfig: boolean;
}

interface Advised {
  flag: string;
  value: string;
  why: string;
  /** Whether this value is the operator's choice, and stays. */
  isChosen: (value: string | undefined) => boolean;
}

const ROUTING = 'enable-aggregator-routing';

const ADVISED: Advised[] = [
  {
    flag: SHUTDOWN_DELAY,
    value: ADVISED_DELAY,
    why: 'without it an API server closes its port before any balancer has seen /readyz fail',
    isChosen: isDelay,
  },
  {
    flag: ROUTING,
    value: 'true',
    why: 'without it a rebooted API server calls an aggregated API before kube-proxy has started, and marks it unavailable',
    isChosen: (value) => value !== undefined,
  },
];

export const ADVISED_FLAGS = ADVISED.map(({ flag }) => flag);

/** `recorded` gives a flag's value in kubeadm-config. */
export function lacksIn(view: ClusterView, recorded: (flag: string) => string | undefined): Lack[] {
  const running = new Map<string, Pod>();
  for (const { name, node, apiServer } of controlPlaneIn(view).hosts) {
    if (node && apiServer?.pod) running.set(name, apiServer.pod);
  }
  const lacks: Lack[] = [];
  for (const { flag, value, why, isChosen } of ADVISED) {
    const valueOn = (host: string): string | undefined => apiServerFlag(running.get(host), flag);
    const hosts = [...running.keys()].filter((host) => !isChosen(valueOn(host)));
    const inKubeadmConfig = isChosen(recorded(flag));
    if (hosts.length === 0 && inKubeadmConfig) continue;
    const chosen = [recorded(flag), ...[...running.keys()].map(valueOn)].find(isChosen);
    lacks.push({ flag, value: chosen ?? value, why, hosts, inKubeadmConfig });
  }
  return lacks;
}

/** Why a flag that is lacking must not be added. */
export function obstacleTo({ flag, value, hosts }: Lack, view: ClusterView): string | undefined {
  if (flag !== ROUTING || value === 'false' || hosts.length === 0) return undefined;
  // With it an API server looks for a Service's endpoints, also for a webhook, and refuses a type that has none.
  const harm = 'with it an API server cannot call an ExternalName Service';
  const unread = PROTECTION_KINDS.find((kind) => !view.covers(kind));
  if (unread) return `${harm}, and not every ${unread} could be read`;
  for (const { target, reason } of callsOfApiServer(view)) {
    const service = target && view.get('Service', target.namespace, target.name);
    if (service?.spec.type === 'ExternalName') return `${harm}, which ${nameOf(service)} is, and ${reason}`;
  }
  return undefined;
}

/** For a roll that is about to restart the API servers. */
export function unpreparedWarnings(view: ClusterView): string[] {
  if (!hasMovableManifests(view)) return [];
  return lacksIn(view, () => undefined)
    .filter((lack) => lack.hosts.length > 0 && obstacleTo(lack, view) === undefined)
    .map(
      ({ flag, hosts }) =>
        `--${flag} is missing on ${listOf(hosts)}, so some requests will fail. "interlock prepare" adds it.`,
    );
}
