import type { Logger } from 'pino';
import type { Duty, Enforcement, Judgement } from './feature.ts';
import { causeOf } from '../base/errors.ts';
import { type Clock, within } from '../base/waiting.ts';
import type { Change } from '../kube/change.ts';
import type { Gatherer } from '../topology/sources.ts';
import type { Store } from '../kube/store.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Config, Mode, RuleId } from '../config/config.ts';
import { RULES } from '../features/index.ts';
import type { Recorder } from './decision.ts';
import { judge } from './judge.ts';
import { type Override, overrideFor } from './override.ts';
import type { Finding } from './rule.ts';
import { type AdmissionResponse, annotationsFor, answer } from '../webhook/answer.ts';
import { type Deadlines, GATHER_WITHIN_MS } from '../webhook/deadlines.ts';
import { modesFor, refuses, type Ruling, rulingsOn } from './policy.ts';
import type { ChangeReview } from '../webhook/review.ts';
import { subjectFor } from './subject.ts';

export interface Validator {
  view: Store;
  /** Unset for a saved cluster. */
  gatherer?: Gatherer;
  duties: readonly Duty[];
  config: () => Config;
  now: Clock;
  record: Recorder;
  log: Logger;
  deadlines: Deadlines;
}

interface Assessment extends Judgement {
  modeOf: (rule: RuleId) => Mode;
  override: Override | undefined;
}

/** Judges a view that already holds its evidence, and does nothing about it. */
export function answerFrom(view: ClusterView, config: Config, now: number, review: ChangeReview): AdmissionResponse {
  const assessment = assess(view, config, now, review.change);
  return answer(review.uid, review.change, rule(review, assessment, assessment.findings), assessment.override);
}

/** Gathers evidence, judges, lets the duties act, records, and answers. */
export async function validate(validator: Validator, review: ChangeReview): Promise<AdmissionResponse> {
  const { change } = review;
  const { assessment, findings } = validator.gatherer
    ? await settle(validator, review)
    : asFound(assess(validator.view, validator.config(), validator.now(), change));
  const rulings = rule(review, assessment, findings);
  const response = answer(review.uid, change, rulings, assessment.override);
  const held = response.allowed && findings !== assessment.findings ? heldFor(review, assessment, rulings) : [];
  if (held.length > 0) response.auditAnnotations = annotationsFor([...rulings, ...held]);
  for (const ruling of [...rulings, ...held]) record(validator.record, review, assessment, ruling);
  return response;
}

function assess(view: ClusterView, config: Config, now: number, change: Change): Assessment {
  const modeOf = modesFor(config, view, change);
  const rules = RULES.filter(({ id }) => modeOf(id) !== 'off');
  const findings = judge(rules, view, change, { now, settings: config });
  return { view, findings, modeOf, override: overrideFor(view, change, now) };
}

function rule({ change, dryRun }: ChangeReview, { modeOf, override }: Assessment, findings: Finding[]): Ruling[] {
  return rulingsOn(findings, { change, dryRun, modeOf, overridden: override !== undefined });
}

interface Settled {
  /** As the review found things. */
  assessment: Assessment;
  /** After the duties had acted. */
  findings: Finding[];
}

function asFound(assessment: Assessment): Settled {
  return { assessment, findings: assessment.findings };
}

async function settle(validator: Validator, { change, dryRun }: ChangeReview): Promise<Settled> {
  const { gather, answer: signal } = validator.deadlines.next();
  const assessment = await firstLook(validator, change, gather);
  if (dryRun) return asFound(assessment);
  const enforces = (id: RuleId): boolean => assessment.modeOf(id) === 'enforce';
  const enforced = (findings: Finding[]): Finding[] => findings.filter(({ rule }) => enforces(rule));
  const enforcement: Enforcement = {
    view: assessment.view,
    findings: enforced(assessment.findings),
    change,
    overridden: assessment.override !== undefined,
    enforces,
    async rejudge() {
      const { view, findings } = await within(GATHER_WITHIN_MS, signal, (inner) => look(validator, change, inner));
      return { view, findings: enforced(findings) };
    },
    signal,
  };
  for (const duty of validator.duties) {
    const acting = duty.enforce?.(enforcement);
    if (!acting) continue;
    const acted = await acting.catch((error: unknown) => {
      validator.log.error({ cause: causeOf(error) }, 'could not act on a review; answering by the rules alone');
    });
    if (acted)
      return { assessment, findings: [...acted, ...assessment.findings.filter(({ rule }) => !enforces(rule))] };
  }
  return asFound(assessment);
}

/** A pod's removal is judged by the cache first, since the answer often needs nothing else. */
function firstLook(validator: Validator, change: Change, signal: AbortSignal): Assessment | Promise<Assessment> {
  if (change.type !== 'remove-pod') return look(validator, change, signal);
  const cached = assess(validator.view, validator.config(), validator.now(), change);
  return cached.findings.some(({ provisional }) => provisional) ? cached : look(validator, change, signal, cached);
}

/** `cached` stands if there is no evidence to gather. */
async function look(
  validator: Validator,
  change: Change,
  signal: AbortSignal,
  cached?: Assessment,
): Promise<Assessment> {
  const view = validator.view.fork();
  try {
    const gathering = validator.gatherer?.gather(view, change, signal);
    if (cached && !gathering) return cached;
    await gathering;
  } catch (error) {
    // Evidence that cannot be had is for the rules to weigh: they answer `unknown`.
    validator.log.warn({ cause: causeOf(error) }, 'could not gather evidence');
  }
  return assess(view, validator.config(), validator.now(), change);
}

/** The waits that ended while the answer was held: the caller never saw them, but they were delays. */
function heldFor(review: ChangeReview, assessment: Assessment, final: Ruling[]): Ruling[] {
  return rule(review, assessment, assessment.findings)
    .filter((ruling) => refuses(ruling) && !final.some(({ finding }) => finding.rule === ruling.finding.rule))
    .map(({ finding, ...ruling }) => ({
      ...ruling,
      finding: {
        ...finding,
        message: `held, then allowed: ${finding.message}`,
        evidence: { ...finding.evidence, allowed: true },
      },
    }));
}

function record(
  recorder: Recorder,
  { change, dryRun }: ChangeReview,
  { view, override }: Assessment,
  ruling: Ruling,
): void {
  const { finding, mode, outcome } = ruling;
  const excuse = outcome === 'overridden' &&
    override && { overrideReason: override.reason, overrideUntil: override.until, overrideOn: override.on };
  const { action, object } = subjectFor(view, change);
  recorder({
    action,
    object,
    rule: finding.rule,
    verdict: finding.verdict,
    outcome,
    mode,
    user: change.actor.username,
    message: finding.message,
    evidence: excuse ? { ...finding.evidence, ...excuse } : finding.evidence,
    dryRun,
  });
}
