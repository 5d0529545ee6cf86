import type { Logger } from 'pino';
import type { Metrics } from '../audit/metrics.ts';
import { listOf } from '../base/text.ts';
import { untilAborted } from '../base/waiting.ts';
import type { ReloadingConfig } from '../config/reload.ts';
import { Controller, type Observers } from '../kube/controller.ts';

const CONFIG_POLL_MS = 500;

/** Runs a replica's controllers, and answers for their health and their metrics. */
export class ControllerRunner {
  readonly #running = new Set<Controller>();

  constructor(
    private readonly metrics: Metrics,
    private readonly log: Logger,
  ) {}

  /** Resolves once `signal` has aborted and all of them have stopped. */
  async run(controllers: readonly Controller[], signal: AbortSignal): Promise<void> {
    const { metrics, log } = this;
    const onReconciled: Observers['onReconciled'] = (controller, seconds, failed) => {
      metrics.reconcileSeconds.observe({ controller }, seconds);
      metrics.reconcileErrors.inc({ controller }, Number(failed));
    };
    const runs = controllers.map(async (controller) => {
      this.#running.add(controller);
      await controller.run(signal, { log, onReconciled });
      this.#running.delete(controller);
    });
    await Promise.all([untilAborted(signal), ...runs]);
  }

  whyNotLive(): string | undefined {
    const stalled = [...this.#running].filter((controller) => controller.stalled).map(({ name }) => name);
    return stalled.length > 0 ? `no progress in ${listOf(stalled)}` : undefined;
  }

  measure(): void {
    this.metrics.queueDepth.reset();
    for (const { name, depth } of this.#running) this.metrics.queueDepth.set({ controller: name }, depth);
  }
}

export function configController(settings: ReloadingConfig, log: Logger, onChange?: () => void): Controller {
  return new Controller({
    name: 'configuration',
    async reconcile() {
      if (await settings.reload(log)) onChange?.();
      return { requeueAfter: CONFIG_POLL_MS };
    },
  });
}
