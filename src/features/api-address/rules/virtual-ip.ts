import { isIP } from 'node:net';
import { hostnameOf } from '../../../base/urls.ts';
import type { CheckContext, Context, Diagnosis, Finding } from '../../../engine/rule.ts';
import type { Change } from '../../../kube/change.ts';
import { VIP_VARIABLES } from '../../../kube/objects/containers.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { isMirror, type Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { clusterConcerned, controlPlaneIn } from '../../../topology/locate.ts';
import { removalOf } from '../../../topology/removal.ts';
import { VIP_NAMESPACE, vipProgramOf } from '../../../topology/virtual-ip.ts';
import {
  describeFailures,
  type Instance,
  instancesOf,
  judgeLastInstance,
  mayWork,
  soleOf,
  unread,
} from '../../control-plane/index.ts';
import { type Site, siteFor, siteOf } from '../site.ts';

const rule = 'api-address';

interface VirtualIp {
  program: string;
  /** `the virtual IP 192.0.2.100`. */
  name: string;
  instances: Instance[];
}

export function judgeLastHolder(view: ClusterView, change: Change, { now, settings }: Context): Finding[] {
  const removal = removalOf(view, change);
  if (!removal) return [];
  const cluster = clusterConcerned(view, change);
  const vip = virtualIpOf(removal.plane, cluster ? siteFor(view, cluster, settings) : siteOf(view, { settings }), now);
  if (!vip) return [];
  const harm = `no host holds ${vip.name}`;
  const found = judgeLastInstance(removal, vip.instances, { program: vip.program, harm }, now);
  if (!found) return [];
  return [removal.onlyWarn ? { rule, ...found, verdict: 'allow', warning: true } : { rule, ...found }];
}

export function checkVirtualIp(view: ClusterView, context: CheckContext): Diagnosis[] {
  const vip = virtualIpOf(controlPlaneIn(view, context.workload), siteOf(view, context), context.now);
  const broken = vip?.instances.find(({ state }) => state === 'broken');
  if (!vip || !broken) return [];
  const { program, name, instances } = vip;
  const sole = soleOf(instances);
  if (!sole && instances.some(mayWork)) return [];
  const { message, remedy } = describeFailures(program, instances, context.now);
  const holders = sole ? `only ${sole.host.name}` : 'no host';
  return [
    {
      rule,
      severity: sole ? 'warning' : 'error',
      object: broken.pod ? nameOf(broken.pod) : `node/${broken.host.name}`,
      message: `${holders} has a working ${program} to hold ${name}. ${message}`,
      remedy,
    },
  ];
}

function virtualIpOf(plane: ControlPlane, { copies }: Site, now: number): VirtualIp | undefined {
  const pods = plane.view.list('Pod', VIP_NAMESPACE).filter(holdsApiAddress);
  const program = pods[0] && vipProgramOf(pods[0]);
  if (!program || unread(plane)) return undefined;
  const address = pods.map((pod) => variableOf(pod, ...VIP_VARIABLES)).find(Boolean);
  // It may be left over from before a move to a balancer. A name could resolve to it.
  const used = copies.flatMap((copy) => (copy.address && !copy.indirect ? hostnameOf(copy.address.url) : []));
  if (address && used.length > 0 && used.every((host) => isIP(host) && host !== address)) return undefined;
  const ofProgram = pods.filter((pod) => vipProgramOf(pod) === program);
  return {
    program,
    name: `the virtual IP${address ? ` ${address}` : ''}`,
    instances: instancesOf(plane, ofProgram, now),
  };
}

/** As a DaemonSet, either program often serves only Services. */
function holdsApiAddress(pod: Pod): boolean {
  if (!vipProgramOf(pod)) return false;
  const enabled = variableOf(pod, 'cp_enable');
  return enabled === undefined ? isMirror(pod) : enabled === 'true';
}

function variableOf({ spec }: Pod, ...names: string[]): string | undefined {
  return spec.containers.flatMap(({ env }) => env).find(({ name }) => names.includes(name))?.value;
}
