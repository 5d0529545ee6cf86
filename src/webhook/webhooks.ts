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

type Handle = (request: AdmissionRequest) => Promise<AdmissionResponse>;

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

  async function failingOpen(review: Review, handle: Handle): Promise<AdmissionResponse> {
    const { uid, change, dryRun } = review;
    if (!change || isExempt(review, self)) return { uid, allowed: true };
    const answering = handle({ change, dryRun });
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
  }

  function validateWith(using: Admission, review: Review): Promise<AdmissionResponse> {
    return failingOpen(review, async (request) => {
      const validation = await validate(using, request);
      return validationResponse(review.uid, request.change, validation);
    });
  }

  return {
    validate: (review) => validateWith(admission, review),
    mutate: (review) =>
      failingOpen(review, async (request) => mutationResponse(review.uid, await mutate(admission, request))),
    async shed(phase, review) {
      // A pod goes through, because one that is refused without being withdrawn would never get any further.
      const isAboutPod = review.change?.type === 'remove-pod' && !mayEvictGuardPod(review.change);
      if (phase === 'mutate' || isAboutPod) {
        return { uid: review.uid, allowed: true, warnings: ['kube-interlock is overloaded, and checked nothing'] };
      }
      // With no evidence gathered, the rules answer `unknown` about a control-plane removal.
      return validateWith({ ...admission, gatherer: undefined }, review);
    },
    async idle() {
      await Promise.allSettled(underWay);
    },
  };
}

/** The guard judges neither its own requests nor those in its namespace, but for the eviction of a guard pod. */
function isExempt({ change, namespace }: Review, self: WebhookOptions['self']): boolean {
  if (!self) return false;
  if (change?.actor.username === self.username) return true;
  return namespace === self.namespace && !mayEvictGuardPod(change);
}
