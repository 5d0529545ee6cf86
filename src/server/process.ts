import { setFlagsFromString } from 'node:v8';
import { levels, type Logger, pino, stdTimeFunctions } from 'pino';
import { InputError } from '../base/errors.ts';
import { withoutSecretPath } from './identity.ts';

/** A replica that is stuck leaving must still go before the kubelet's SIGKILL. */
const EXIT_WITHIN_MS = 29_000;

export function createLog(level = 'info'): Logger {
  const known = Object.keys(levels.values);
  if (!known.includes(level)) throw new InputError(`--log-level: expected one of ${known.join(', ')}`);
  return pino({ level, timestamp: stdTimeFunctions.isoTime, hooks: { streamWrite: withoutSecretPath } });
}

/**
 * V8 lets the heap grow to four times its live size between full collections, so listing a large namespace would set
 * the memory that a replica needs. The live heap is small, and collecting it more often is cheap.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=30');
}

/** Aborts at SIGTERM or SIGINT. A second signal ends the process at once. */
export function untilTerminated(log: Logger): AbortSignal {
  const controller = new AbortController();
  const stop = (signal: string): void => {
    if (controller.signal.aborted) process.exit(1);
    log.info({ signal }, 'shutting down');
    controller.abort(new Error('shutting down'));
    setTimeout(() => process.exit(1), EXIT_WITHIN_MS).unref();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  return controller.signal;
}

/** After an error that nothing caught, some work may have stopped for good. A restart is the only sure cure. */
export function exitOnUncaughtError(log: Logger): void {
  process.on('uncaughtException', (error) => {
    log.fatal({ err: error }, 'uncaught error; exiting');
    process.exit(1);
  });
}
