import type { Runtime } from '../../engine/feature.ts';
import { GUARD_NAME } from '../../kube/marks.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import { type Hold, ruleOf } from './holds.ts';

/** Records something that the guard did to a pod. */
export function report(
  { record, policyFor }: Runtime,
  object: KubeObject,
  hold: Hold | undefined,
  action: 'withdraw' | 'detach' | 'put-back' | 'confirm' | 'delete',
  message: string,
  user = GUARD_NAME,
): void {
  const rule = hold ? ruleOf(hold) : 'endpoint-withdrawal';
  const evidence = hold && {
    heldSince: new Date(hold.since).toISOString(),
    removedLabels: Object.keys(hold.removedLabels),
  };
  const verdict = action === 'withdraw' || action === 'detach' ? 'wait' : 'allow';
  record({ rule, verdict, outcome: 'acted', mode: policyFor().modeOf(rule), user, action, object, message, evidence });
}
