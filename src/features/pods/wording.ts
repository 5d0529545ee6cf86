import { formatDuration } from '../../base/duration.ts';
import type { Actor, PodRemoval } from '../../kube/change.ts';
import type { Hold } from './holds.ts';
import type { ProtectedService } from './protection.ts';
import type { Context, Finding } from '../../engine/rule.ts';
import { isOwner } from './parties.ts';

export function serviceName({ service }: ProtectedService): string {
  return `${service.metadata.namespace}/${service.metadata.name}`;
}

export function deadline(hold: Hold | undefined, { now, settings }: Context): string {
  return `It may go anyway in ${formatDuration((hold?.since ?? now) + settings.pods.maxWait - now)}.`;
}

/**
 * kubectl retries a DELETE ten times, and only if told when. The pause grows with the wait, so that the ten span
 * the default `maxWait`. Drains and controllers retry by themselves, and client-go would block them in silence.
 */
export function retry(
  { by, actor }: PodRemoval & { actor: Actor },
  hold: Hold | undefined,
  now: number,
): Pick<Finding, 'retryAfterSeconds'> {
  if (by === 'eviction' || by === 'question' || isOwner(actor)) return {};
  const waited = (now - (hold?.since ?? now)) / 1000;
  return { retryAfterSeconds: Math.min(10, Math.max(1, Math.floor(waited / 3))) };
}
