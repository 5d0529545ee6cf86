import type { Runtime } from '../../../engine/feature.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { type Hold, ruleOf } from '../holds.ts';

/** Records something that the guard did to a held pod. */
export function report(
  { record, policyFor }: Runtime,
  object: Pod,
  hold: Hold,
  action: 'withdraw' | 'detach' | 'put-back' | 'confirm',
  message: string,
  user = GUARD_NAME,
): void {
  const rule = ruleOf(hold);
  const evidence = { heldSince: new Date(hold.since).toISOString(), removedLabels: Object.keys(hold.removedLabels) };
  const verdict = action === 'withdraw' || action === 'detach' ? 'wait' : 'allow';
  record({ rule, verdict, outcome: 'acted', mode: policyFor().modeOf(rule), user, action, object, message, evidence });
}
