// Programs that run on every host, of which one at a time does the work: the controllers, and what holds a virtual IP.
import { listOf, shellWord } from '../../base/text.ts';
import type { Advice, FindingBody } from '../../engine/rule.ts';
import { isReady } from '../../kube/disruption.ts';
import { conditionOf } from '../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { STUCK_AFTER_MS, stuckAs } from '../../kube/pod-health.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import { isDeleting, type Removal } from '../../topology/removal.ts';
import { runsApiServer } from '../../topology/roles.ts';
import { isServing } from './health.ts';

/** The program on one host. `away`: the host itself is down, or in maintenance. */
export interface Instance {
  host: Host;
  pod?: Pod;
  state: 'working' | 'starting' | 'broken' | 'away' | 'unknown';
}

/** One for each host that should run it. None if no host has a pod of it: it then runs in some other way. */
export function instancesOf(plane: ControlPlane, pods: readonly Pod[], now: number): Instance[] {
  const instances: Instance[] = [];
  for (const host of plane.hosts) {
    const own = pods.filter((pod) => pod.spec.nodeName === host.name && isLive(pod));
    const pod = own.find(isReady) ?? own[0];
    if (pod || host.apiServer || runsApiServer(host.node)) {
      instances.push({ host, pod, state: stateOf(plane, host, pod, now) });
    }
  }
  return instances.some(({ pod }) => pod) ? instances : [];
}

function stateOf(plane: ControlPlane, host: Host, pod: Pod | undefined, now: number): Instance['state'] {
  const { node, apiServer } = host;
  // A silent kubelet's pods are marked as not ready, and may be running all the same.
  const isSilent = conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown';
  if (isSilent) return isServing(plane, host) ? 'unknown' : 'away';
  if (pod && isReady(pod)) return 'working';
  // A save that lacks the host's other pods may well lack this one.
  if (!pod && plane.view.saved && !apiServer?.pod) return 'unknown';
  if (!node && !pod) return 'unknown';
  if (node?.spec.unschedulable || isDeleting(host)) return 'away';
  if (pod) return stuckAs(pod, now) ? 'broken' : 'starting';
  return now - Date.parse(node?.metadata.creationTimestamp ?? '') < STUCK_AFTER_MS ? 'starting' : 'broken';
}

export function mayWork({ state }: Instance): boolean {
  return state === 'working' || state === 'unknown';
}

/** The only one that works, where there should be several. */
export function soleOf(instances: readonly Instance[]): Instance | undefined {
  const [first, second] = instances.filter(mayWork);
  return instances.length > 1 && first?.state === 'working' && !second ? first : undefined;
}

/** Refuses the removal of the only host on which `program` works. `harm` completes "without it…". */
export function judgeLastInstance(
  { plane, host }: Removal,
  instances: readonly Instance[],
  { program, harm }: { program: string; harm: string },
  now: number,
): FindingBody | undefined {
  // It needs its own host's API server, so keeping a host whose server is down would save nothing.
  if (soleOf(instances)?.host !== host || (host.apiServer && !isServing(plane, host))) return undefined;
  const { message, remedy } = describeFailures(program, instances, now);
  return {
    verdict: instances.some(({ state }) => state === 'starting' || state === 'away') ? 'wait' : 'deny',
    message: `${host.name} runs the last working ${program}, and without it ${harm}. ${message}`,
    remedy,
  };
}

/** Where it does not work and why, and how to look into that. */
export function describeFailures(program: string, instances: readonly Instance[], now: number): Advice {
  const failed = instances.filter((instance) => !mayWork(instance));
  const message = `It does not work on ${listOf(failed.map((one) => `${one.host.name} (${reasonOf(one, now)})`))}.`;
  const hosts = listOf(failed.map(({ host }) => host.name));
  const pod = failed.find((one) => one.pod && one.state === 'broken')?.pod;
  if (!pod) return { message, remedy: `Get ${program} running on ${hosts}, or wait if it is only starting.` };
  const { namespace, name } = pod.metadata;
  const logs = `kubectl -n ${shellWord(namespace)} logs ${shellWord(name)} --all-containers`;
  return { message, remedy: `Get ${program} running on ${hosts}. To see what is wrong:\n${logs}` };
}

function reasonOf({ pod, state }: Instance, now: number): string {
  if (state === 'away') return 'the host is out of service';
  if (!pod) return 'no pod';
  return stuckAs(pod, now) ?? 'starting';
}
