import { printable, shellWord, truncate } from '../base/text.ts';
import type { Change } from '../kube/change.ts';
import type { Override } from '../engine/override.ts';
import { type Finding, VERDICTS } from '../engine/rule.ts';
import { refuses, type Ruling } from '../engine/policy.ts';
import { REVIEW_VERSION } from './review.ts';
import { targetOf } from '../engine/subject.ts';

export interface AdmissionResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; reason: string; message: string; details?: { retryAfterSeconds: number } };
  warnings?: string[];
  auditAnnotations?: Record<string, string>;
  patchType?: 'JSONPatch';
  patch?: string;
}

export function wrap(response: AdmissionResponse): object {
  return { apiVersion: REVIEW_VERSION, kind: 'AdmissionReview', response };
}

export function answer(
  uid: string,
  change: Change,
  rulings: readonly Ruling[],
  override?: Override,
): AdmissionResponse {
  if (rulings.length === 0) return { uid, allowed: true };
  const refusals = rulings
    .filter(refuses)
    .map(({ finding }) => finding)
    .sort((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict));
  const warnings = rulings.flatMap((ruling) => warningFor(ruling, override) ?? []);
  return {
    uid,
    allowed: refusals.length === 0,
    status: refusals.length > 0 ? refusal(change, refusals) : undefined,
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotationsFor(rulings),
  };
}

/** One line, since a warning travels in a header, and short, since the API server cuts long ones. */
export function warning(text: string): string {
  return truncate(printable(text.replace(/\s*\n\s*/g, ' ')), 1000);
}

/** For the API server's audit log, which prefixes each key with the webhook's name. */
export function annotationsFor(rulings: readonly Ruling[]): Record<string, string> {
  const annotations: Record<string, string> = {};
  for (const { finding, outcome } of rulings) {
    annotations[finding.rule] ??= truncate(`${finding.verdict}, ${outcome}: ${finding.message}`, 1000);
  }
  return annotations;
}

function refusal(change: Change, findings: Finding[]): AdmissionResponse['status'] {
  const lines = findings.flatMap(({ rule, message, remedy }) => [`${rule}: ${message}`, remedy ?? []].flat());
  lines.push(`To go ahead anyway: kubectl interlock override ${shellWord(targetOf(change))} --reason "…" --for 30m`);
  const message = lines.join('\n').split('\n').map(printable).join('\n');
  // Any code but 429 makes a drain give up.
  const evicting = change.type === 'remove-pod' && change.by === 'eviction';
  if (findings[0]?.verdict === 'deny' && !evicting) return { code: 403, reason: 'Forbidden', message };
  const retryAfterSeconds = findings[0]?.retryAfterSeconds;
  return {
    code: 429,
    reason: 'TooManyRequests',
    message,
    details: retryAfterSeconds ? { retryAfterSeconds } : undefined,
  };
}

function warningFor({ finding, outcome }: Ruling, override: Override | undefined): string | undefined {
  const { rule, message, remedy = '' } = finding;
  if (outcome === 'overridden') return warning(`${rule}: overridden (${override?.reason}): ${message}`);
  return outcome === 'warned' ? warning(`${rule}: ${message} ${remedy}`.trim()) : undefined;
}
