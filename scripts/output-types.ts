// What each command prints with `-o json`. Each export becomes a file in schemas/, and its comment the description.
import type { MergedEntry } from '../src/audit/history.ts';
import type { Summary } from '../src/audit/summary.ts';
import type { DumpResult } from '../src/cli/commands/dump.ts';
import type { RuleDescription } from '../src/cli/commands/explain.ts';
import type { OverrideResult } from '../src/cli/commands/override.ts';
import type { PrepareResult } from '../src/cli/commands/prepare.ts';
import type { RollResult } from '../src/cli/commands/roll.ts';
import type { JobOutput } from '../src/cli/node-job.ts';
import type { Report } from '../src/cli/report.ts';
import type { Status } from '../src/cli/status.ts';
import type { RepairResult } from '../src/features/api-address/repair/asked.ts';
import type { RemovalAnswer } from '../src/features/maintenance/can-remove.ts';
import type { Plan } from '../src/features/maintenance/plan/plan.ts';
import type { Receipt } from '../src/features/maintenance/watch/receipt.ts';
import type { UninstallResult } from '../src/server/uninstall.ts';
import type { AdmissionResponse } from '../src/webhook/answer.ts';

/** The output of `interlock audit -o json`. */
export type AuditOutput = { decisions: MergedEntry[] };
/** One line of the output of `interlock audit --follow -o json`. */
export type AuditFollowOutput = MergedEntry;
/** The output of `interlock audit --summary -o json`. */
export type AuditSummaryOutput = { since: string; oldest?: string } & Summary;
/** The output of `interlock can-remove -o json`. */
export type CanRemoveOutput = RemovalAnswer;
/** The output of `interlock check -o json`. */
export type CheckOutput = Report;
/** The output of `interlock dump -o json`. */
export type DumpOutput = DumpResult;
/** The output of `interlock explain -o json`, for one rule or for all. */
export type ExplainOutput = RuleDescription | { rules: RuleDescription[] };
/** The output of `interlock override -o json`. */
export type OverrideOutput = OverrideResult;
/** The output of `interlock plan -o json`. */
export type PlanOutput = Plan;
/** The output of `interlock prepare -o json`. */
export type PrepareOutput = PrepareResult;
/** The output of `interlock repair -o json`. */
export type RepairOutput = RepairResult;
/** The output of `interlock restore -o json`. */
export type RestoreOutput = JobOutput;
/** The output of `interlock retire -o json`. */
export type RetireOutput = JobOutput;
/** The output of `interlock review`. */
export type ReviewOutput = { apiVersion: string; kind: 'AdmissionReview'; response: AdmissionResponse };
/** The output of `interlock roll -o json`. With `--dry-run` it is that of `plan`, and `steps`. */
export type RollOutput = RollResult;
/** The output of `interlock status -o json`. */
export type StatusOutput = Status;
/** The output of `interlock uninstall -o json`. */
export type UninstallOutput = UninstallResult;
/** The output of `interlock watch -o json`, and the file of `--report FILE.json`. */
export type WatchOutput = Receipt;
