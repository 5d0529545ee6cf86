import { overrideFor } from './override.ts';
import { type AdmissionResponse, annotationsFor, warning } from '../webhook/answer.ts';
import { modesFor } from './policy.ts';
import type { ChangeReview } from '../webhook/review.ts';
import { subjectFor } from './subject.ts';
import type { Validator } from './validate.ts';

/** Applies the duties' mutations whose rules are enforced. It never refuses: that is the validating webhook's part. */
export async function mutate(guard: Validator, { uid, change, dryRun }: ChangeReview): Promise<AdmissionResponse> {
  if (change.type === 'write' && overrideFor(guard.view, change, guard.now())) return { uid, allowed: true };
  const modeOf = modesFor(guard.config(), guard.view, change);
  const signal = guard.deadlines.next().answer;
  const offered = await Promise.all(guard.duties.map(async (duty) => duty.mutate?.(change, signal)));
  const mutations = offered
    .filter((mutation) => mutation !== undefined)
    .filter(({ rule }) => modeOf(rule) === 'enforce');
  if (mutations.length === 0) return { uid, allowed: true };

  const applied = { verdict: 'allow', outcome: 'mutated', mode: 'enforce' } as const;
  for (const { rule, message, about } of mutations) {
    const subject = subjectFor(guard.view, change);
    guard.record({
      ...applied,
      ...subject,
      object: about ?? subject.object,
      rule,
      message,
      user: change.actor.username,
      dryRun,
    });
  }
  const warnings = mutations.filter((one) => one.warning).map(({ rule, message }) => warning(`${rule}: ${message}`));
  return {
    uid,
    allowed: true,
    patchType: 'JSONPatch',
    patch: Buffer.from(JSON.stringify(mutations.flatMap(({ patch }) => patch))).toString('base64'),
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotationsFor(
      mutations.map(({ rule, message }) => ({ ...applied, finding: { rule, message, verdict: 'allow' } })),
    ),
  };
}
