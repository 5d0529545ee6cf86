// An admitted eviction of a guard pod leaves its Node cordoned and marked, so that other hosts wait for it.
import * as z from 'zod';
import { causeOf } from '../../../base/errors.ts';
import type { Enforcement, Runtime } from '../../../engine/feature.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { getObject } from '../../../kube/api/get.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { jsonAnnotation } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { type Finding, worstOf } from '../../../engine/rule.ts';
import { guardPodOf } from '../../../topology/guard-pods.ts';

export const DRAINED = 'kube-interlock.dev/drained';

const drainedSchema = z.object({
  version: z.literal(1),
  /** The UID of the pod whose eviction was admitted. */
  pod: z.string(),
  at: z.number(),
  /** The cordon is the guard's, and not the caller's. */
  cordoned: z.boolean(),
});
type Drained = z.output<typeof drainedSchema>;

export function drainedOf(node: Node): Drained | undefined {
  return jsonAnnotation(node, DRAINED, drainedSchema);
}

/** Cordons and marks the Node if `findings` admit its drain. Resolves with a warning if it could not. */
export async function markIfDrained(
  { client, now }: Runtime,
  { change, view, overridden, signal }: Enforcement,
  findings: readonly Finding[],
): Promise<Finding | undefined> {
  if (change.type !== 'remove-host' || change.step !== 'drain') return undefined;
  if (!overridden && worstOf(findings) !== 'allow') return undefined;
  const node = view.get('Node', '', change.node.metadata.name) ?? change.node;
  try {
    // Admission comes before the API server looks for the pod.
    const pod = await getObject(client, 'Pod', guardPodOf(view, node), { signal });
    if (!pod) return undefined;
    const cordoned = !node.spec.unschedulable || drainedOf(node)?.cordoned === true;
    const mark: Drained = { version: 1, pod: pod.metadata.uid, at: now(), cordoned };
    const patch = { metadata: { annotations: { [DRAINED]: JSON.stringify(mark) } }, spec: { unschedulable: true } };
    await client.patch(pathOf('Node', node), 'merge', patch, { signal });
    return undefined;
  } catch (error) {
    if (node.spec.unschedulable) return undefined;
    const message = `${node.metadata.name} could not be cordoned, so other hosts will not wait for it: ${causeOf(error)}.`;
    return { rule: 'control-plane-budget', verdict: 'allow', warning: true, message };
  }
}

/** Only from the Node as it was read. */
export async function unmark(client: KubeClient, node: Node, { uncordon = false } = {}): Promise<void> {
  const metadata = { resourceVersion: node.metadata.resourceVersion, annotations: { [DRAINED]: null } };
  const patch = { metadata, spec: uncordon ? { unschedulable: null } : undefined };
  await client.patch(pathOf('Node', node), 'merge', patch).catch(ignoring(404));
}
