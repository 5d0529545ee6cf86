import type { Duty } from '../engine/feature.ts';
import type { Metrics } from '../audit/metrics.ts';
import { causeOf } from '../base/errors.ts';
import { compare } from '../base/text.ts';
import type { Match } from '../kube/match.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Config } from '../config/config.ts';
import { modeOf } from '../config/mode.ts';
import { RULES } from '../features/index.ts';
import type { Recorder } from '../engine/decision.ts';
import { type AdmissionResponse, warning } from './answer.ts';
import { Deadlines } from './deadlines.ts';
import { mutate } from '../engine/mutate.ts';
import type { ChangeReview, Review } from './review.ts';
import { validate, type Validator } from '../engine/validate.ts';

export type Webhook = (review: Review) => Promise<AdmissionResponse>;

export interface Webhooks {
  validate: Webhook;
  mutate: Webhook;
  /** The answer when too many reviews are in flight: at once, with no request of its own. */
  shed(phase: Match['phase'], review: Review): Promise<AdmissionResponse>;
}

export interface WebhookOptions extends Omit<Validator, 'deadlines'> {
  metrics: Metrics;
  /** The guard's own namespace and ServiceAccount. The registration leaves them out too; this holds if it is edited. */
  self?: { namespace: string; username?: string };
}

/** Typed reviews in, typed responses out, with no HTTP. Neither ever rejects: a fault in the guard allows. */
export function createWebhooks(options: WebhookOptions): Webhooks {
  const { metrics, log, self } = options;
  const record: Recorder = (decision) => {
    if (decision.evidence?.internalError) metrics.failures.inc({ rule: decision.rule });
    options.record(decision);
  };
  const guard = { ...options, record, deadlines: new Deadlines() };
  const failingOpen =
    (handle: (guard: Validator, review: ChangeReview) => Promise<AdmissionResponse>): Webhook =>
    async (review) => {
      const { uid, change, namespace } = review;
      if (!change || namespace === self?.namespace || change.actor.username === self?.username)
        return { uid, allowed: true };
      try {
        return await handle(guard, { uid, change, namespace, dryRun: review.dryRun });
      } catch (error) {
        metrics.failures.inc({ rule: 'none' });
        log.error({ err: error }, 'a review failed; allowing it');
        return { uid, allowed: true, warnings: [warning(`kube-interlock checked nothing: ${causeOf(error)}`)] };
      }
    };
  // With no evidence gathered, the rules answer `unknown` about a control-plane removal. A pod goes through,
  // because one that is refused without being withdrawn would never get any further.
  const unchecked = ({ uid }: Review): Promise<AdmissionResponse> =>
    Promise.resolve({ uid, allowed: true, warnings: ['kube-interlock is overloaded, and checked nothing'] });
  const fromCache = failingOpen((_, review) => validate({ ...guard, gatherer: undefined }, review));
  return {
    validate: failingOpen(validate),
    mutate: failingOpen(mutate),
    shed: (phase, review) =>
      (phase === 'mutate' || review.change?.type === 'remove-pod' ? unchecked : fromCache)(review),
  };
}

/** The requests that the guard needs to see, in a stable order. */
export function wantedMatches(view: ClusterView, config: Config, duties: readonly Duty[]): Match[] {
  const matches = [
    ...RULES.flatMap((rule) => (modeOf(config, rule.id) === 'off' ? [] : (rule.matches?.(view, config) ?? []))),
    ...duties.flatMap((duty) => duty.matches?.(view) ?? []),
  ];
  const unique = new Map(matches.map((match) => [`${match.phase}/${match.name}`, match]));
  return [...unique.values()]
    .filter(({ namespaces }) => namespaces?.length !== 0)
    .sort((a, b) => compare(a.name, b.name));
}
