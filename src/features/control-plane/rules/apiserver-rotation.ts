import { listOf } from '../../../base/text.ts';
import type { CheckContext, DiagnosisBody, FindingBody, Rule } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import type { Removal } from '../../../topology/removal.ts';
import { runsApiServer } from '../../../topology/roles.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { gate, inspect, unread } from '../gate.ts';
import { isRotationKnown, isServing, lacksMember } from '../health.ts';
import { retirementLimit } from '../hook/coverage.ts';
import { inference, objectOf } from '../messages.ts';
import { hasFailedLong, hasNoMember, isLost, isRestarting } from '../recovery.ts';
import { isDelay, SHUTDOWN_DELAY } from '../shutdown-delay.ts';

const STOP = 'mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/';

export const apiserverRotation: Rule = {
  id: 'apiserver-rotation',
  about: {
    summary: 'An API server leaves rotation before its etcd member goes, and the last one never does.',
    why: 'A kubeadm API server talks only to the member on its own host. Once that member is removed it stays in the `kubernetes` endpoints for up to 25 s, and fails every request that it gets.',
    gates:
      'Removing the last serving API server. On a Machine of Cluster API, ending a member whose API server still takes traffic.',
    reports:
      'An API server in rotation without a working member, an address there that belongs to no host, and what leaves a rollout exposed.',
    remedy: 'Bring another API server into rotation first. Stop an API server whose member is gone.',
  },
  ...gate('apiserver-rotation', judgeRotation),
  ...inspect('apiserver-rotation', (plane, context) => [
    ...plane.hosts.flatMap((host) => failing(plane, host, context.now) ?? []),
    ...exposures(plane, context),
  ]),
};

function judgeRotation({ plane, host }: Removal): FindingBody | undefined {
  if (unread(plane)) return unread(plane);
  if (!isRotationKnown(plane) && !plane.hosts.some(({ apiServer }) => apiServer)) {
    // Where etcd is stacked, another working member vouches for another API server.
    if (!plane.external) return undefined;
    return {
      verdict: 'unknown',
      message: 'nothing shows which API servers are serving.',
      remedy: 'Let the guard read, or save, the `kubernetes` Endpoints and EndpointSlice of the namespace default.',
    };
  }
  if (!isServing(plane, host) || plane.hosts.some((other) => other !== host && isServing(plane, other)))
    return undefined;
  const others = plane.hosts.filter((other) => other !== host).map(({ name }) => name);
  return {
    verdict: 'deny',
    message: `${host.name} runs the last serving API server.`,
    remedy:
      others.length > 0
        ? `Get the API server of another host (${listOf(others)}) ready and into the \`kubernetes\` endpoints first.`
        : 'Add another control-plane host first.',
    evidence: { serving: [host.name] },
  };
}

function failing(plane: ControlPlane, host: Host, now: number): DiagnosisBody | undefined {
  const { apiServer, member, name } = host;
  if (!apiServer?.inRotation) return undefined;
  const object = objectOf(host);
  const inRotation = `the API server of ${name} is in the \`kubernetes\` endpoints`;
  const othersServe = plane.hosts.some((other) => other !== host && isServing(plane, other));
  const orStop = (proven: boolean): string =>
    proven && othersServe ? ` If that will take long, stop that API server. On ${name}:\n${STOP}` : '';
  const restarting = member !== undefined && isRestarting(plane, host, now);
  if (lacksMember(plane, host)) {
    const state = member?.learner ? 'is only a learner' : member?.down;
    const fault = member ? state : 'is gone';
    const proven = member ? isLost(plane, member, now) : hasNoMember(plane, host, now);
    return {
      severity: restarting || member?.learner || !(member ?? plane.listed) ? 'warning' : 'error',
      object,
      message: `${inRotation}, and its etcd member ${fault}, so it fails the requests that it gets.${inference(plane)}`,
      remedy: `Give ${name} a working member again.${orStop(proven)}`,
    };
  }
  if (apiServer.probe?.ready === false) {
    return {
      severity: restarting ? 'warning' : 'error',
      object,
      message: `${inRotation}, and is not ready: ${apiServer.probe.cause ?? 'no cause given'}.`,
      remedy: `Read its log, and repair what fails.${orStop(hasFailedLong(host, apiServer.pod, now))}`,
    };
  }
  if (!isStray(plane, host)) return undefined;
  return {
    severity: 'warning',
    object,
    message: `${name} is in the \`kubernetes\` endpoints, and no Node or etcd member has that address. Requests that are sent there may fail.`,
    remedy: `Find out what answers there. A removed host that still runs its API server keeps its place, and so does a key under /registry/masterleases/ that has lost its lease:\netcdctl get --prefix --keys-only /registry/masterleases/`,
  };
}

/** An address that belongs to no host, where the hosts' own addresses are known well enough to tell. */
function isStray({ hosts, listed, external }: ControlPlane, { node, machine, member, apiServer }: Host): boolean {
  if (node ?? machine ?? member ?? apiServer?.pod) return false;
  const nodes = hosts.filter((host) => runsApiServer(host.node));
  if (!nodes.some((host) => host.apiServer?.inRotation)) return false;
  return (listed && !external) || nodes.every((host) => host.apiServer?.pod);
}

/** What would still fail requests in a rollout of a cluster that works. */
function exposures(plane: ControlPlane, { settings }: CheckContext): DiagnosisBody[] {
  const found: DiagnosisBody[] = [];
  const abrupt = plane.hosts.filter(({ apiServer }) => {
    const hasFlags = apiServerFlag(apiServer?.pod, 'etcd-servers') !== undefined;
    return hasFlags && !isDelay(apiServerFlag(apiServer?.pod, SHUTDOWN_DELAY));
  });
  if (abrupt[0] && plane.hosts.length > 1) {
    found.push({
      severity: 'info',
      object: plane.kcp ? nameOf(plane.kcp) : objectOf(abrupt[0]),
      message: `the API server has no --shutdown-delay-duration on ${listOf(abrupt.map(({ name }) => name))}, so a load balancer gets no notice before it stops.`,
      remedy: "Set the flag to more than the balancer's health check takes to fail, and have that check ask /readyz.",
    });
  }
  if (!plane.kcp || plane.external) return found;
  const limit = retirementLimit(plane.kcp, settings);
  if (limit) found.push({ severity: 'info', object: nameOf(plane.kcp), ...limit });
  return found;
}
