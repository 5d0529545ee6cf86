// The record of a retirement, on its Node. The helper on that host reads it through the other API servers.
import * as z from 'zod';
import type { KubeClient } from '../../../kube/api/client.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { jsonAnnotation } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';

export const RETIRED = 'kube-interlock.dev/retired';

const retiredSchema = z.object({
  version: z.literal(1),
  until: z.iso.datetime(),
  /** The cluster's address, if it answered before the API server was stopped. */
  address: z.string().optional(),
});
export type Retired = Omit<z.output<typeof retiredSchema>, 'version'>;

/** An uncordon ends a retirement too. */
export function retiredOf(node: Node | undefined): Retired | undefined {
  return node?.spec.unschedulable ? jsonAnnotation(node, RETIRED, retiredSchema) : undefined;
}

/** Also cordons the Node, which is what makes other hosts wait. */
export async function markRetired(client: KubeClient, node: string, retired: Retired): Promise<void> {
  const annotations = { [RETIRED]: JSON.stringify({ version: 1, ...retired }) };
  await client.patch(pathTo('Node', '', node), 'merge', { metadata: { annotations }, spec: { unschedulable: true } });
}

export async function unmarkRetired(client: KubeClient, node: string): Promise<void> {
  await client.patch(pathTo('Node', '', node), 'merge', { metadata: { annotations: { [RETIRED]: null } } });
}
