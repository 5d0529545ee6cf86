import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import { type Clock, within } from '../base/waiting.ts';
import type { Config } from '../config/config.ts';
import type { Change } from '../kube/change.ts';
import type { Store } from '../kube/store.ts';
import type { ClusterView } from '../kube/view.ts';
import { asJudged } from '../topology/guard-pods.ts';
import type { Recorder } from './decision.ts';
import type { AdmissionHandler, AdmissionRequest, Gatherer, Judgement } from './feature.ts';
import { judge } from './judge.ts';
import { evidenceOf, type Override } from './override.ts';
import { activeRules, type Policy, policyForChange, refuses, type Ruling, rulingsOn } from './policy.ts';
import type { Finding, Rule } from './rule.ts';
import { subjectFor } from './subject.ts';

/** The API server gives up after 5 s, and then lets the request through unguarded. */
export const ANSWER_WITHIN_MS = 4000;
const GATHER_WITHIN_MS = 2500;

/** All that it takes to decide on a request. */
export interface Admission {
  rules: readonly Rule[];
  view: Store;
  /** Without one, the view is judged as it is and no handler acts. */
  gatherer?: Gatherer;
  handlers: readonly AdmissionHandler[];
  config: () => Config;
  now: Clock;
  record: Recorder;
  log: Logger;
}

export interface Validation {
  /** As it was judged. */
  change: Change;
  rulings: Ruling[];
  /** The waits that ended while the answer was held: the caller never saw them, but they were delays. */
  held: Ruling[];
  override: Override | undefined;
}

interface Assessment extends Judgement {
  policy: Policy;
}

/** Gathers evidence, judges, lets a handler act, applies the modes and the override, and records. */
export async function validate(admission: Admission, request: AdmissionRequest): Promise<Validation> {
  const { dryRun } = request;
  const change = asJudged(admission.view, request.change);
  const { first, afterActing } = await within(ANSWER_WITHIN_MS, undefined, async (signal) => {
    const first = await gatherAndAssess(admission, change, signal);
    const mayAct = admission.gatherer !== undefined && !dryRun;
    return { first, afterActing: mayAct ? await act(admission, change, first, signal) : undefined };
  });
  const validation = conclude({ change, dryRun }, first, afterActing);
  recordAll(admission.record, first.view, validation, dryRun);
  return validation;
}

function recordAll(record: Recorder, view: ClusterView, validation: Validation, dryRun: boolean): void {
  const { change, rulings, held, override } = validation;
  const user = change.actor.username;
  for (const { finding, mode, outcome } of [...rulings, ...held]) {
    const { rule, verdict, message } = finding;
    let { evidence } = finding;
    if (override && outcome === 'overridden') evidence = { ...evidence, ...evidenceOf(override) };
    record({ ...subjectFor(view, change), rule, verdict, outcome, mode, user, message, evidence, dryRun });
  }
}

/** Judges a view that already holds its evidence, and does nothing about it. */
export function validateOffline(
  rules: readonly Rule[],
  view: ClusterView,
  config: Config,
  now: number,
  request: AdmissionRequest,
): Validation {
  return conclude(request, assess(rules, view, config, now, request.change));
}

async function gatherAndAssess(admission: Admission, change: Change, signal: AbortSignal): Promise<Assessment> {
  const { rules, gatherer, config, now, log } = admission;
  const view = admission.view.fork();
  try {
    if (gatherer) await within(GATHER_WITHIN_MS, signal, (soon) => gatherer.gather(view, change, soon));
  } catch (error) {
    // Evidence that cannot be had is for the rules to weigh: they answer `unknown`.
    log.warn({ cause: causeOf(error) }, 'could not gather evidence');
  }
  return assess(rules, view, config(), now(), change);
}

function assess(rules: readonly Rule[], view: ClusterView, config: Config, now: number, change: Change): Assessment {
  const policy = policyForChange(view, config, now, change);
  return { view, policy, findings: judge(activeRules(rules, policy), view, change, { now, settings: config }) };
}

/** Resolves with the findings to answer by, if a handler acted. */
async function act(
  admission: Admission,
  change: Change,
  first: Assessment,
  signal: AbortSignal,
): Promise<Finding[] | undefined> {
  const { enforces, override } = first.policy;
  const enforced = ({ view, findings }: Judgement): Judgement => ({
    view,
    findings: findings.filter(({ rule }) => enforces(rule)),
  });
  const rejudge = async (): Promise<Judgement> => enforced(await gatherAndAssess(admission, change, signal));
  const enforcement = { ...enforced(first), change, overridden: override !== undefined, enforces, rejudge, signal };
  for (const handler of admission.handlers) {
    try {
      const acted = await handler.enforce?.(enforcement);
      if (acted) return [...acted, ...first.findings.filter(({ rule }) => !enforces(rule))];
    } catch (error) {
      admission.log.error({ cause: causeOf(error) }, 'could not act on a review; answering by the rules alone');
    }
  }
  return undefined;
}

function conclude({ change, dryRun }: AdmissionRequest, first: Assessment, afterActing?: Finding[]): Validation {
  const { modeOf, override, outOfReach } = first.policy;
  const circumstances = { change, dryRun, modeOf, outOfReach, overridden: override !== undefined };
  const atFirst = rulingsOn(first.findings, circumstances);
  if (!afterActing) return { change, rulings: atFirst, held: [], override };
  const rulings = rulingsOn(afterActing, circumstances);
  return { change, rulings, held: endedWaits(atFirst, rulings), override };
}

/** The refusals that were over by the time a handler had acted, if the request is now allowed. */
function endedWaits(before: readonly Ruling[], after: readonly Ruling[]): Ruling[] {
  if (after.some(refuses)) return [];
  const ended: Ruling[] = [];
  for (const ruling of before.filter(refuses)) {
    const { finding } = ruling;
    if (after.some((later) => later.finding.rule === finding.rule)) continue;
    const message = `held, then allowed: ${finding.message}`;
    ended.push({ ...ruling, finding: { ...finding, message, evidence: { ...finding.evidence, allowed: true } } });
  }
  return ended;
}
