// Which members an API server can use. It reads --etcd-servers once, and never learns of a member that joins later.
import { isIP } from 'node:net';
import { hostnameOf, isLoopback } from '../base/urls.ts';
import { isAt } from './answers.ts';
import type { ControlPlane, Host } from './host.ts';
import type { Member } from './member.ts';
import { apiServerFlag } from './static-pods.ts';

export interface EtcdServers {
  members: Member[];
  /** The URLs at which there is no member any more. */
  stale: string[];
}

/** Undefined if its flags were not read, or name something that may stand for members, such as a balancer. */
export function etcdServersOf(plane: ControlPlane, host: Host): EtcdServers | undefined {
  const urls = apiServerFlag(host.apiServer?.pod, 'etcd-servers')?.split(',').filter(Boolean) ?? [];
  const members = new Set<Member>();
  const unmatched: string[] = [];
  const matchedNames: string[] = [];
  for (const url of urls) {
    const name = hostnameOf(url);
    const member = isLoopback(name) ? host.member : memberAt(plane, url);
    if (member) members.add(member);
    if (isLoopback(name) && !member) return undefined;
    if (!member) unmatched.push(url);
    else if (!isLoopback(name)) matchedNames.push(name);
  }
  // A URL is stale only beside one of its own kind that is a member's. Else it may be an alias, or on another network.
  const isStale = (url: string): boolean => matchedNames.some((name) => isIP(name) === isIP(hostnameOf(url)));
  return members.size > 0 && unmatched.every(isStale) ? { members: [...members], stale: unmatched } : undefined;
}

/** A member may listen on more of its host's addresses than it advertises. */
function memberAt({ members, hosts }: ControlPlane, url: string): Member | undefined {
  const advertising = members.find((member) => isAt(member, url));
  return advertising ?? hosts.find(({ addresses }) => addresses.includes(hostnameOf(url)))?.member;
}
