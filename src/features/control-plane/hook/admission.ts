import { causeOf } from '../../../base/errors.ts';
import type { Enforcement, Runtime } from '../../../engine/feature.ts';
import type { Finding } from '../../../engine/rule.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { removalOf } from '../../../topology/removal.ts';
import { setHook } from './annotations.ts';
import { HOOK_RULE, hookFor } from './wanted.ts';

/**
 * Puts the hook on a Machine whose deletion is under review, and resolves with a warning if that fails.
 *
 * If the deletion is admitted, the hook is there before Cluster API can act. If it is refused, the hook's removal will
 * wake KubeadmControlPlane, which watches neither Nodes nor etcd and may have backed off for ten minutes.
 */
export async function hookAtAdmission(runtime: Runtime, { change, view, signal }: Enforcement): Promise<Finding[]> {
  if (change.type !== 'remove-host' || change.step !== 'delete-machine' || !removalOf(view, change)) return [];
  // The cluster's own copy, since a review may be forged.
  const machine = view.get('Machine', change.machine.metadata.namespace, change.machine.metadata.name);
  if (!machine || machine.metadata.deletionTimestamp) return [];
  const hook = hookFor(view, runtime.config(), runtime.now(), machine);
  if (!hook) return [];
  try {
    await setHook(runtime.client, machine, hook, { signal });
  } catch (error) {
    // The API server reviews a deletion again whenever its object has changed meanwhile.
    if (hasStatus(error, 409)) return [];
    const message = `its etcd member may go while its API server takes traffic: the hook could not be set: ${causeOf(error)}.`;
    return [{ rule: HOOK_RULE, verdict: 'allow', warning: true, message }];
  }
  return [];
}
