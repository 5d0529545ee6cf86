import type { Logger } from 'pino';
import { sleep } from '../base/waiting.ts';
import type { Sources } from '../topology/sources.ts';
import type { Credentials } from './credentials.ts';
import { selfTest } from './self-test.ts';
import { FailureLog } from '../base/failure-log.ts';

export interface SentinelOptions extends Pick<Sources, 'client' | 'namespace' | 'config'> {
  credentials: Credentials;
  log: Logger;
  /** Whether there is a registration to test yet. */
  armed: () => boolean;
  onChange: () => void;
}

/** While failing, or while the registered address is another replica's, which may go away. */
const WATCHFUL_MS = 5000;
/** A new registration takes API servers a moment to load, and a new pod's Service a few seconds to route to it. */
const MISSES_TO_FAIL = 3;
const STEP_MS = 1000;

/** Runs the self-test periodically, because a webhook that fails open is otherwise bypassed in silence. */
export class Sentinel {
  /** Unset until there is a result. */
  passing: boolean | undefined;

  constructor(private readonly options: SentinelOptions) {}

  async run(signal: AbortSignal): Promise<void> {
    const { client, namespace, credentials, log, armed } = this.options;
    const trouble = new FailureLog(log, 'self-test failed');
    while (!armed() && !signal.aborted) await sleep(100, signal);
    for (let misses = 0; !signal.aborted;) {
      try {
        if (!(await selfTest(client, namespace, signal))) {
          // The registered address is another replica's, and that one does not answer.
          if (misses > 0 && !credentials.addressed) await credentials.refresh(signal, true);
          throw new Error(
            'the API server admitted a request without an answer from the guard, so it is being bypassed',
          );
        }
        misses = 0;
        trouble.over();
        this.#conclude(true);
      } catch (error) {
        if (++misses >= MISSES_TO_FAIL && !signal.aborted) {
          trouble.report(error);
          this.#conclude(false);
        }
      }
      // In steps, because the interval and the address can change meanwhile.
      for (let waited = 0; waited < this.#pauseAfter(misses) && !signal.aborted; waited += STEP_MS) {
        await sleep(STEP_MS, signal);
      }
    }
    this.passing = undefined;
  }

  #pauseAfter(misses: number): number {
    const { config, credentials } = this.options;
    if (misses > 0 && misses < MISSES_TO_FAIL) return STEP_MS;
    return Math.min(config().selfTest.interval, misses === 0 && credentials.addressed ? Infinity : WATCHFUL_MS);
  }

  #conclude(passing: boolean): void {
    if (passing === this.passing) return;
    this.passing = passing;
    if (passing) this.options.log.info('self-test passed');
    this.options.onChange();
  }
}
