import type { Release } from '../../engine/feature.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { list } from '../../kube/api/list.ts';
import { pathTo } from '../../kube/api/paths.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import type { Machine } from '../../kube/objects/hosts.ts';
import { dropHook, hasOwnHook } from './hook/annotations.ts';
import { TURN } from './turns.ts';

/** A helper that is running is left alone: it puts its API server back by itself unless the member goes. */
export const releaseHosts: Release = async ({ client }) => {
  const query = { kind: 'Machine', keep: { id: 'hooked', test: hasOwnHook } } as const;
  // 404: Cluster API is not installed.
  const listing = await list(client, query).catch(ignoring(404));
  const hooked = (listing?.objects ?? []) as Machine[];
  for (const machine of hooked) await dropHook(client, machine, { force: true });
  await client.delete(pathTo('Lease', TURN.namespace, TURN.name)).catch(ignoring(403, 404));
  return hooked.map((machine) => `${nameOf(machine)}: removed the deletion hook`);
};
