import { GUARD_NAME, HOME_NAMESPACE } from '../kube/marks.ts';
import type { ClusterView } from '../kube/view.ts';

/** The namespace of the cluster's guard, as its registration has it. */
export function homeIn(view: ClusterView): string {
  return view.get('ValidatingWebhookConfiguration', '', GUARD_NAME)?.metadata.annotations[HOME_NAMESPACE] ?? GUARD_NAME;
}

export function hasGuard(view: ClusterView): boolean {
  return view.get('ValidatingWebhookConfiguration', '', GUARD_NAME) !== undefined;
}
