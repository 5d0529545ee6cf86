import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Settings } from '../config/config.ts';
import type { Features } from '../engine/features.ts';
import type { ClusterView } from '../kube/view.ts';

/** Every metric that the guard exports. No label holds a name from the cluster, so their number is bounded. */
export class Metrics {
  readonly registry = new Registry();

  readonly reviews = this.#counter('reviews_total', 'Reviews answered.', ['phase', 'result']);
  readonly rejected = this.#counter('requests_rejected_total', 'Requests that were not reviewed.', ['reason']);
  readonly shed = this.#counter('reviews_shed_total', 'Reviews answered at once because a limit was reached.', [
    'limit',
  ]);
  readonly decisions = this.#counter('decisions_total', 'Audit records.', ['rule', 'verdict', 'outcome']);
  readonly failures = this.#counter('internal_errors_total', 'Faults in the guard that let a request through.', [
    'rule',
  ]);
  readonly reviewSeconds = new Histogram({
    name: 'kube_interlock_review_duration_seconds',
    help: 'Time to answer a review, holds included.',
    labelNames: ['phase'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 1, 2, 3, 4, 5],
    registers: [this.registry],
  });

  readonly viewAge = this.#gauge('view_age_seconds', 'Age of the least current watch.');
  readonly viewGaps = this.#gauge('view_gaps', 'Watches that are failing.');
  readonly registered = this.#gauge('registered', '1 while both webhook configurations are as the guard wants them.');
  readonly selfTest = this.#gauge('self_test_success', '1 if the last dry run through the API server reached a guard.');
  readonly mode = this.#gauge('mode', '1 for the mode that each rule is in.', ['rule', 'mode']);
  readonly leader = this.#gauge('leader', '1 on the elected replica.');
  readonly configValid = this.#gauge('config_valid', '0 while the configuration file holds an edit that was refused.');
  readonly certificateExpiry = this.#gauge(
    'certificate_expiry_timestamp_seconds',
    'When the serving certificate expires.',
  );

  readonly queueDepth = this.#gauge('controller_queue_depth', 'Keys that wait for a worker.', ['controller']);
  readonly reconcileErrors = this.#counter('controller_reconcile_errors_total', 'Steps that failed.', ['controller']);
  readonly reconcileSeconds = new Histogram({
    name: 'kube_interlock_controller_reconcile_duration_seconds',
    help: 'Time that one step of a controller took.',
    labelNames: ['controller'],
    buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
    registers: [this.registry],
  });

  readonly #ofFeatures: ((view: ClusterView, settings: Settings) => void)[];

  constructor(features: Features = []) {
    this.#ofFeatures = features
      .flatMap(({ gauges }) => gauges ?? [])
      .map((declared) => {
        const gauge = this.#gauge(declared.name, declared.help);
        return (view, settings) => gauge.set(declared.read(view, settings));
      });
  }

  measureFeatures(view: ClusterView, settings: Settings): void {
    for (const measure of this.#ofFeatures) measure(view, settings);
  }

  #counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `kube_interlock_${name}`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, labelNames: string[] = []): Gauge {
    return new Gauge({ name: `kube_interlock_${name}`, help, labelNames, registers: [this.registry] });
  }
}
