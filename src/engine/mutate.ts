import { within } from '../base/waiting.ts';
import type { AdmissionRequest, Mutation } from './feature.ts';
import { policyForChange } from './policy.ts';
import { subjectFor } from './subject.ts';
import { type Admission, ANSWER_WITHIN_MS } from './validate.ts';

export const MUTATED = { verdict: 'allow', outcome: 'mutated', mode: 'enforce' } as const;

/** The handlers' mutations whose rules are enforced. It never refuses: that is the validating webhook's part. */
export async function mutate(admission: Admission, request: AdmissionRequest): Promise<Mutation[]> {
  const { view, handlers, config, now, record } = admission;
  const { change, dryRun } = request;
  const { enforces, override } = policyForChange(view, config(), now(), change);
  if (change.type === 'write' && override) return [];
  const offered = await within(ANSWER_WITHIN_MS, undefined, (signal) =>
    Promise.all(handlers.map(async (handler) => handler.mutate?.(request, signal))),
  );
  const mutations = offered.filter((mutation) => mutation !== undefined).filter(({ rule }) => enforces(rule));
  for (const { rule, message, about } of mutations) {
    const { action, object } = subjectFor(view, change);
    record({ ...MUTATED, action, object: about ?? object, rule, message, user: change.actor.username, dryRun });
  }
  return mutations;
}
