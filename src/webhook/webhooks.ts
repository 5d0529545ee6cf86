import type { Metrics } from '../audit/metrics.ts';
import { causeOf } from '../base/errors.ts';
import type { Recorder } from '../engine/decision.ts';
import type { AdmissionRequest } from '../engine/feature.ts';
import { mutate } from '../engine/mutate.ts';
import { type Admission, validate } from '../engine/validate.ts';
import type { Match } from '../kube/match.ts';
import { mayEvictGuardPod } from '../topology/guard-pods.ts';
import { type AdmissionResponse, mutationResponse, validationResponse, warning } from './answer.ts';
import type { Review } from './review.ts';

export type Webhook = (review: Review) => Promise<AdmissionResponse>;

export interface Webhooks {
  validate: Webhook;
  mutate: Webhook;
  /** The answer when too many reviews are in flight: at once, with no request of its own. */
  shed(phase: Match['phase'], review: Review): Promise<AdmissionResponse>;
  /** Resolves once the reviews that are under way have been answered. */
  idle(): Promise<void>;
}

export interface WebhookOptions extends Admission {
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
  const admission = { ...options, record };
  const underWay = new Set<Promise<AdmissionResponse>>();
  const failingOpen =
    (handle: (uid: string, request: AdmissionRequest) => Promise<AdmissionResponse>): Webhook =>
    async ({ uid, change, namespace, dryRun }) => {
      const atHome = namespace === self?.namespace && !mayEvictGuardPod(change);
      if (!change || atHome || change.actor.username === self?.username) return { uid, allowed: true };
      const answering = handle(uid, { change, dryRun });
      underWay.add(answering);
      try {
        return await answering;
      } catch (error) {
        metrics.failures.inc({ rule: 'none' });
        log.error({ err: error }, 'a review failed; allowing it');
        return { uid, allowed: true, warnings: [warning(`kube-interlock checked nothing: ${causeOf(error)}`)] };
      } finally {
        underWay.delete(answering);
      }
    };
  const validating = (using: Admission): Webhook =>
    failingOpen(async (uid, request) => validationResponse(uid, request.change, await validate(using, request)));
  // With no evidence gathered, the rules answer `unknown` about a control-plane removal. A pod goes through,
  // because one that is refused without being withdrawn would never get any further.
  const fromCache = validating({ ...admission, gatherer: undefined });
  const unchecked: Webhook = ({ uid }) =>
    Promise.resolve({ uid, allowed: true, warnings: ['kube-interlock is overloaded, and checked nothing'] });
  return {
    validate: validating(admission),
    mutate: failingOpen(async (uid, request) => mutationResponse(uid, await mutate(admission, request))),
    shed(phase, review) {
      const aboutPod = review.change?.type === 'remove-pod' && !mayEvictGuardPod(review.change);
      return (phase === 'mutate' || aboutPod ? unchecked : fromCache)(review);
    },
    idle: async () => {
      await Promise.allSettled(underWay);
    },
  };
}
