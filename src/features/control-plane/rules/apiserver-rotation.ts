import { count, listOf, shellWord } from '../../../base/text.ts';
import type { CheckContext, DiagnosisBody, FindingBody, Rule } from '../../../engine/rule.ts';
import { conditionOf, isTrue, nameOf } from '../../../kube/objects/fields.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { needsOwnMember } from '../../../topology/inference.ts';
import { isDeleting, type Removal } from '../../../topology/removal.ts';
import { runsApiServer } from '../../../topology/roles.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { crashesOf } from '../crashes.ts';
import { judgeEtcdServers, reportEtcdServers } from '../etcd-servers.ts';
import { gate, inspect, unread } from '../gate.ts';
import { isRotationKnown, isServing, lacksMember } from '../health.ts';
import { retirementLimit } from '../hook/coverage.ts';
import { inference, isRetired, objectOf, restoreRemedy, retiredNote } from '../messages.ts';
import { hasFailedLong, hasNoMember, isLost, isRestarting } from '../recovery.ts';
import { isDelay, SHUTDOWN_DELAY } from '../shutdown-delay.ts';

const STOP = 'mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/';

export const apiserverRotation: Rule = {
  id: 'apiserver-rotation',
  about: {
    summary: 'An API server leaves rotation before its etcd member goes, and the last one never does.',
    why: 'A kubeadm API server talks only to the member on its own host. Once that member is removed it stays in the `kubernetes` endpoints for up to 25 s, and fails every request that it gets.',
    gates:
      'Removing the last serving API server, or the only member that the others name in --etcd-servers. On a Machine of Cluster API, ending a member whose API server still takes traffic.',
    reports:
      'An API server that keeps crashing, is retired, or is in rotation without a working member; a stale address in the endpoints or in --etcd-servers; and what leaves a rollout exposed.',
    remedy: 'Bring another API server into rotation first. Stop an API server whose member is gone.',
  },
  ...gate('apiserver-rotation', judgeRotation),
  ...inspect('apiserver-rotation', (plane, context) => [
    ...plane.hosts.flatMap((host) => diagnose(plane, host, context.now) ?? []),
    ...reportEtcdServers(plane),
    ...exposures(plane, context),
  ]),
};

function judgeRotation(removal: Removal): FindingBody | undefined {
  const { plane, host } = removal;
  if (unread(plane)) return unread(plane);
  const objection = judgeLastServer(removal) ?? judgeEtcdServers(removal);
  if (objection || !isRetired(host)) return objection;
  return { verdict: 'allow', message: retiredNote(host) };
}

function judgeLastServer({ plane, host }: Removal): FindingBody | undefined {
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
  const retired = plane.hosts.filter((other) => other !== host && isRetired(other)).map(({ name }) => name);
  const repair =
    others.length > 0
      ? `Get the API server of another host (${listOf(others)}) ready and into the \`kubernetes\` endpoints first.`
      : 'Add another control-plane host first.';
  return {
    verdict: 'deny',
    message: `${host.name} runs the last serving API server.`,
    remedy: retired.length > 0 ? restoreRemedy(retired) : repair,
    evidence: { serving: [host.name] },
  };
}

function diagnose(plane: ControlPlane, host: Host, now: number): DiagnosisBody | undefined {
  if (!isRetired(host)) return crashing(plane, host, now) ?? failing(plane, host, now);
  // etcd-quorum says it of a host whose member is down or in doubt.
  const isSaid = host.member?.down !== undefined || host.member?.unknown !== undefined;
  if (isSaid) return undefined;
  const message = `${host.name} is retired, and no other host may go until it is restored.`;
  return { severity: 'warning', object: objectOf(host), message, remedy: restoreRemedy([host.name]) };
}

/** Such a server is seldom in rotation, so no client notices until the others are taken down. */
function crashing(plane: ControlPlane, host: Host, now: number): DiagnosisBody | undefined {
  const { node, apiServer, name } = host;
  const pod = apiServer?.pod;
  if (!pod || isDeleting(host)) return undefined;
  // Its member's failure is the cause, and is reported.
  if (lacksMember(plane, host) || (host.member?.down && needsOwnMember(plane, host))) return undefined;
  // A pod's status is only what its kubelet last said.
  const isKubeletSilent = conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown';
  if (isKubeletSilent) return undefined;
  const restarts = crashesOf(host, now);
  const isReady = apiServer.ready === true || isTrue(pod.status.conditions, 'Ready');
  const isStuck = !isReady && !apiServer.inRotation && hasFailedLong(host, pod, now);
  if (restarts === undefined && !isStuck) return undefined;
  const fault = restarts === undefined ? 'has long been not ready' : `keeps crashing (${count(restarts, 'restart')})`;
  const serving = plane.hosts.filter((other) => isServing(plane, other)).length;
  const logs = `kubectl -n ${shellWord(pod.metadata.namespace)} logs ${shellWord(pod.metadata.name)} --tail=50`;
  return {
    severity: isReady || isRestarting(plane, host, now) ? 'warning' : 'error',
    object: objectOf(host),
    message: `the API server of ${name} ${fault}. That leaves ${count(serving, 'API server')} in service.`,
    remedy: `Read its log, and correct what it names:\n${logs}${restarts === undefined ? '' : ' --previous'}`,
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
