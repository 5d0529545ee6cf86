// The part of apiserver-rotation that is about which members the API servers are told to use.
import { groupBy } from '../../base/collections.ts';
import { listOf } from '../../base/text.ts';
import type { DiagnosisBody, FindingBody } from '../../engine/rule.ts';
import { clientUrlOf } from '../../etcd/endpoints.ts';
import { etcdServersOf } from '../../topology/etcd-servers.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import type { Removal } from '../../topology/removal.ts';
import { isServing, isVoting } from './health.ts';
import { inference, namesOf, objectOf } from './messages.ts';

/** Whether the other API servers still have a member once this host's is gone. */
export function judgeEtcdServers({ plane, host }: Removal): FindingBody | undefined {
  const { member } = host;
  if (!isVoting(member)) return undefined;
  const others = plane.hosts.filter((other) => other !== host && isServing(plane, other));
  const dependent = others.filter((other) => {
    const usable = etcdServersOf(plane, other)?.members.filter(isVoting) ?? [];
    return usable.length === 1 && usable[0] === member;
  });
  if (dependent.length === 0) return undefined;
  const names = dependent.map(({ name }) => name);
  const cause = `--etcd-servers on ${listOf(names)} names no working member but ${host.name}'s`;
  const advice = { remedy: correction(plane), evidence: { dependent: names } };
  if (dependent.length < others.length) {
    return { verdict: 'allow', warning: true, message: `${cause}, so requests there will fail.`, ...advice };
  }
  return {
    verdict: 'deny',
    message: `${cause}, so no API server would work without it.${inference(plane)}`,
    ...advice,
  };
}

/** Hosts that share a fault share a finding. */
export function reportEtcdServers(plane: ControlPlane): DiagnosisBody[] {
  const found: DiagnosisBody[] = [];
  for (const [fault, hosts] of groupBy(plane.hosts, (host) => faultOf(plane, host))) {
    if (!fault || !hosts[0]) continue;
    const message = `--etcd-servers on ${listOf(hosts.map(({ name }) => name))} names ${fault}.${inference(plane)}`;
    found.push({ severity: 'warning', object: objectOf(hosts[0]), message, remedy: correction(plane) });
  }
  return found;
}

function faultOf(plane: ControlPlane, host: Host): string | undefined {
  const servers = etcdServersOf(plane, host);
  if (!servers || !isMembershipKnown(plane)) return undefined;
  const { members, stale } = servers;
  const names = namesOf(plane, members);
  if (stale.length > 0) return `${listOf(stale)}, where no etcd member is, and so reaches only ${names}`;
  const isSingle = members.length === 1 && members[0] !== host.member && plane.voters.length > 2;
  return isSingle ? `only the member on ${names}, and fails whenever that one does` : undefined;
}

/** Otherwise an address may be that of a member which was not saved. */
function isMembershipKnown({ listed, hosts }: ControlPlane): boolean {
  return listed || hosts.every(({ node, etcdPod }) => node && etcdPod);
}

function correction({ voters }: ControlPlane): string {
  const urls = voters.flatMap(({ clientUrls }) => clientUrlOf(clientUrls) ?? []);
  return `Correct the flag one host at a time, in the API server's manifest and in whatever writes it. The members are at ${listOf(urls, 7)}.`;
}
