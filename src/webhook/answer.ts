import { printable, truncate } from '../base/text.ts';
import type { Mutation } from '../engine/feature.ts';
import { MUTATED } from '../engine/mutate.ts';
import { type Override, overrideOffer } from '../engine/override.ts';
import { refuses, type Ruling } from '../engine/policy.ts';
import { type Finding, VERDICTS } from '../engine/rule.ts';
import { targetOf } from '../engine/subject.ts';
import type { Validation } from '../engine/validate.ts';
import type { Change } from '../kube/change.ts';
import { REVIEW_VERSION } from './review.ts';

export interface AdmissionResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; reason: string; message: string };
  warnings?: string[];
  auditAnnotations?: Record<string, string>;
  patchType?: 'JSONPatch';
  patch?: string;
}

export function wrap(response: AdmissionResponse): object {
  return { apiVersion: REVIEW_VERSION, kind: 'AdmissionReview', response };
}

export function validationResponse(
  uid: string,
  asked: Change,
  { change, rulings, held, override }: Validation,
): AdmissionResponse {
  if (rulings.length + held.length === 0) return { uid, allowed: true };
  const refusals = rulings
    .filter(refuses)
    .map(({ finding }) => finding)
    .sort((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict));
  const warnings = rulings.map((ruling) => warningFor(ruling, override)).filter((text) => text !== undefined);
  return {
    uid,
    allowed: refusals.length === 0,
    status: refusals.length > 0 ? refusal(asked, change, refusals) : undefined,
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotationsFor([...rulings, ...held]),
  };
}

export function mutationResponse(uid: string, mutations: readonly Mutation[]): AdmissionResponse {
  if (mutations.length === 0) return { uid, allowed: true };
  const warnings = mutations.filter((one) => one.warning).map(({ rule, message }) => warning(`${rule}: ${message}`));
  return {
    uid,
    allowed: true,
    patchType: 'JSONPatch',
    patch: Buffer.from(JSON.stringify(mutations.flatMap(({ patch }) => patch))).toString('base64'),
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotationsFor(
      mutations.map(({ rule, message }) => ({ ...MUTATED, finding: { rule, message, verdict: 'allow' } })),
    ),
  };
}

/** One line, since a warning travels in a header, and short, since the API server cuts long ones. */
export function warning(text: string): string {
  return truncate(printable(text.replace(/\s*\n\s*/g, ' ')), 1000);
}

/** For the API server's audit log, which prefixes each key with the webhook's name. */
function annotationsFor(rulings: readonly Ruling[]): Record<string, string> {
  const annotations: Record<string, string> = {};
  for (const { finding, outcome } of rulings) {
    annotations[finding.rule] ??= truncate(`${finding.verdict}, ${outcome}: ${finding.message}`, 1000);
  }
  return annotations;
}

function refusal(asked: Change, judged: Change, findings: Finding[]): AdmissionResponse['status'] {
  const message = refusalText(judged, findings).split('\n').map(printable).join('\n');
  // Any code but 429 makes a drain give up.
  const evicting = asked.type === 'remove-pod' && asked.by === 'eviction';
  if (findings[0]?.verdict === 'deny' && !evicting) return { code: 403, reason: 'Forbidden', message };
  // No Retry-After: client-go would then retry ten times in silence.
  return { code: 429, reason: 'TooManyRequests', message };
}

function refusalText(change: Change, findings: Finding[]): string {
  if (findings.every(isRoutine)) {
    return findings.map(({ rule, message, remedy = '' }) => `${rule}: ${message} ${remedy}`.trim()).join('\n');
  }
  const lines: string[] = [];
  for (const { rule, message, remedy } of findings) {
    lines.push(`${rule}: ${message}`);
    if (remedy !== undefined) lines.push(remedy);
  }
  lines.push(overrideOffer(targetOf(change)));
  return lines.join('\n');
}

/** It passes by itself, and its remedy has no command to run. kubectl prints it again at every retry. */
function isRoutine({ verdict, remedy }: Finding): boolean {
  return verdict === 'wait' && !remedy?.includes('\n');
}

function warningFor({ finding, outcome }: Ruling, override: Override | undefined): string | undefined {
  const { rule, message, remedy = '' } = finding;
  if (outcome === 'overridden') return warning(`${rule}: overridden (${override?.reason}): ${message}`);
  return outcome === 'warned' ? warning(`${rule}: ${message} ${remedy}`.trim()) : undefined;
}
