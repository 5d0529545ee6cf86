// What the guard notes on a Node, so that a drain whose cordon it refused still ends cordoned.
import * as z from 'zod';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { jsonAnnotation, type KubeObject } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';

export const CORDON_REFUSED = 'kube-interlock.dev/cordon-refused';
export const DRAINED = 'kube-interlock.dev/drained';

/** A drain asks every 5 s, and one of its calls may hang for as long. */
export const REFUSAL_LASTS_MS = 45_000;

/** It holds nothing. It comes from reviews, which anyone may have sent. */
const refusedCordon = z.object({
  version: z.literal(1),
  caller: z.string(),
  /** When that caller last asked. */
  at: z.number(),
  /** The guard pod that it went on to evict. Without one, it only cordoned. */
  pod: z.object({ name: z.string(), uid: z.string() }).optional(),
});
export type RefusedCordon = z.output<typeof refusedCordon>;

const drained = z.object({
  version: z.literal(1),
  /** The UID of the pod that was evicted. */
  pod: z.string(),
  at: z.number(),
  /** The cordon is the guard's, and not the caller's. */
  cordoned: z.boolean(),
});
export type Drained = z.output<typeof drained>;

/** Undefined once it has lapsed. */
export function refusedCordonOf(node: Node, now: number): RefusedCordon | undefined {
  const refused = jsonAnnotation(node, CORDON_REFUSED, refusedCordon);
  return refused && now - refused.at < REFUSAL_LASTS_MS ? refused : undefined;
}

export function drainedOf(node: Node): Drained | undefined {
  return jsonAnnotation(node, DRAINED, drained);
}

export function hasDrainMark({ metadata: { annotations } }: KubeObject): boolean {
  return CORDON_REFUSED in annotations || DRAINED in annotations;
}

/** Only from the Node as it was read. */
export async function unmark(client: KubeClient, node: Node, { uncordon = false } = {}): Promise<void> {
  const annotations = { [CORDON_REFUSED]: null, [DRAINED]: null };
  const metadata = { resourceVersion: node.metadata.resourceVersion, annotations };
  const patch = { metadata, spec: uncordon ? { unschedulable: null } : undefined };
  await client.patch(pathOf('Node', node), 'merge', patch).catch(ignoring(404));
}
