import { GUARD_NAME } from '../../kube/marks.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Hold } from './holds.ts';
import type { RuleId } from '../../config/config.ts';
import { modeOf } from '../../config/mode.ts';
import type { Runtime } from '../../engine/feature.ts';

/** The rule on whose behalf a pod is held. */
export function ruleOf(hold: Hold): RuleId {
  return hold.withdrawnBy ? 'endpoint-withdrawal' : 'last-backend';
}

/** Records something that the guard did to a pod. */
export function report(
  runtime: Runtime,
  pod: Pod,
  hold: Hold,
  action: string,
  message: string,
  user = GUARD_NAME,
): void {
  const rule = ruleOf(hold);
  const evidence = { heldSince: new Date(hold.since).toISOString(), removedLabels: Object.keys(hold.removedLabels) };
  const verdict = action === 'withdraw' || action === 'detach' ? 'wait' : 'allow';
  runtime.record({
    rule,
    verdict,
    outcome: 'acted',
    mode: modeOf(runtime.config(), rule),
    user,
    action,
    object: pod,
    message,
    evidence,
  });
}
