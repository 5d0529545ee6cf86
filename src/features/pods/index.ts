import { protectedServices } from './protection.ts';
import { modeOf } from '../../config/mode.ts';
import { podCreationMatch } from './matches.ts';
import type { Duty, Runtime } from '../../engine/feature.ts';
import { addGate, wantsGates } from './gating.ts';
import { Holding } from './holding.ts';
import { Keeper } from './keeper.ts';

export function podDuty(runtime: Runtime): Duty {
  const keeper = new Keeper(runtime);
  const holding = new Holding(runtime);
  const gating = (): boolean => modeOf(runtime.config(), 'endpoint-withdrawal') === 'enforce';
  return {
    enforce(enforcement) {
      const { change, findings, overridden } = enforcement;
      return change.type === 'remove-pod' && findings.length > 0 && !overridden
        ? holding.enforce(enforcement, change)
        : undefined;
    },
    matches: (view) =>
      gating() ? [podCreationMatch([...protectedServices(view).values()].flat().filter(wantsGates))] : [],
    mutate: (change) =>
      change.type === 'create-pod' && gating() ? addGate(runtime.cluster.view, keeper, change.pod) : undefined,
    run: (signal) => keeper.run(signal),
  };
}
