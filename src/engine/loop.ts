import { Controller } from '../kube/controller.ts';

/** A loop that runs until `signal` aborts, as a Controller. */
export function looping(name: string, run: (signal: AbortSignal) => Promise<void>): Controller {
  return new Controller({
    name,
    async reconcile(_, signal, progress) {
      const timer = setInterval(progress, 10_000);
      await run(signal).finally(() => clearInterval(timer));
    },
  });
}
