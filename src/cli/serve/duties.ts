import { addressDuty } from '../../features/api-address/index.ts';
import type { Duty, Runtime } from '../../engine/feature.ts';
import { hostDuty } from '../../features/control-plane/index.ts';
import { podDuty } from '../../features/pods/index.ts';
import { supervise } from '../../manager/supervise.ts';

const DUTIES = { 'the pod guard': podDuty, 'the host guard': hostDuty, 'the address guard': addressDuty };

/** Every area's duty. One that throws is logged and started again, and the others carry on. */
export class Duties {
  /** For admission. */
  readonly all: Duty[];

  readonly #named: [name: string, duty: Duty][];
  readonly #enforcing = new Set<Promise<unknown>>();

  constructor(private readonly runtime: Runtime) {
    this.#named = Object.entries(DUTIES).map(([name, make]) => [name, make(runtime)]);
    this.all = this.#named.map(([, duty]) => ({
      enforce: duty.enforce && ((enforcement) => this.#track(duty.enforce?.(enforcement))),
      matches: duty.matches?.bind(duty),
      mutate: duty.mutate?.bind(duty),
    }));
  }

  /** Resolves only once no review is still writing either, which is what `uninstall` waits for. */
  async run(signal: AbortSignal): Promise<void> {
    await this.#each('run', signal);
    await Promise.allSettled(this.#enforcing);
  }

  lead(signal: AbortSignal): Promise<unknown> {
    return this.#each('lead', signal);
  }

  #each(part: 'run' | 'lead', signal: AbortSignal): Promise<unknown> {
    const { log } = this.runtime;
    return Promise.all([
      // A duty may have nothing to run, and still be asked to enforce until the end.
      new Promise((resolve) => (signal.aborted ? resolve(0) : signal.addEventListener('abort', resolve))),
      ...this.#named.map(([name, duty]) => supervise(name, log, signal, (attempt) => duty[part]?.(attempt))),
    ]);
  }

  #track<T>(step: Promise<T> | undefined): Promise<T> | undefined {
    if (!step) return undefined;
    this.#enforcing.add(step);
    return step.finally(() => this.#enforcing.delete(step));
  }
}
