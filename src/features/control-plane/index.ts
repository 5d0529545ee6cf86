import { setMaxListeners } from 'node:events';
import type { Duty, Runtime } from '../../engine/feature.ts';
import { watchDivergence } from './divergence-watch.ts';
import { tendHooks } from './retirement/hooks.ts';
import { Turns } from './turns.ts';

export function hostDuty(runtime: Runtime): Duty {
  const turns = new Turns(runtime);
  return {
    enforce: (enforcement) => turns.enforce(enforcement),
    run: (signal) => turns.run(signal),
    async lead(signal) {
      // Every Machine and every cluster that is being worked on listens to it.
      setMaxListeners(0, signal);
      await Promise.all([tendHooks(runtime, signal), watchDivergence(runtime, signal)]);
    },
  };
}
