import { causeOf } from '../base/errors.ts';
import type { Change } from '../kube/change.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Context, Finding, Rule } from './rule.ts';

/** Runs `rules` on a change. A rule that throws allows, with a warning: a bug here must not stop the cluster. */
export function judge(rules: readonly Rule[], view: ClusterView, change: Change, context: Context): Finding[] {
  const findings: Finding[] = [];
  for (const rule of rules) {
    try {
      if (rule.judge) findings.push(...rule.judge(view, change, context));
    } catch (error) {
      const message = `the rule failed, so it checked nothing: ${causeOf(error)}. Please report this as a bug.`;
      findings.push({ rule: rule.id, verdict: 'allow', warning: true, message, evidence: { internalError: true } });
    }
  }
  return findings;
}
