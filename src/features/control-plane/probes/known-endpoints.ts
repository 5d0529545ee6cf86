import { distinct } from '../../../base/text.ts';
import { endpointOf } from '../../../etcd/endpoints.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { clientUrlsOf } from '../../../topology/static-pods.ts';

/** One for each member that is known, and for each etcd pod whose member is not. */
export function knownEndpoints({ members, hosts }: ControlPlane): string[] {
  const ofPods = hosts.map(({ member, etcdPod }) => (etcdPod && !member ? clientUrlsOf(etcdPod)[0] : undefined));
  return distinct([...members.map(endpointOf), ...ofPods].filter((url) => url !== undefined));
}
