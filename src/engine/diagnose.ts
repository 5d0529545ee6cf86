import { causeOf } from '../base/errors.ts';
import { compare } from '../base/text.ts';
import type { ClusterView, Gap } from '../kube/view.ts';
import { type Features, rulesOf } from './features.ts';
import { checkGuard } from './installation/check.ts';
import type { CheckContext, Context, Diagnosis, Rule, Severity } from './rule.ts';

export interface ClusterDiagnosis extends Diagnosis {
  /** `NAMESPACE/NAME`, if it is about a workload cluster. */
  cluster?: string;
}

/** Worst first. */
export const SEVERITIES: readonly Severity[] = ['error', 'warning', 'info'];

/** All that `check` reports of a cluster and its workload clusters, worst first. */
export function diagnose(features: Features, view: ClusterView, context: Context): ClusterDiagnosis[] {
  const rules = rulesOf(features);
  const ofWorkloads = workloadContexts(view, context).flatMap((one) =>
    diagnoseOne(rules, one.view, one.context).map((diagnosis) => ({ ...diagnosis, cluster: one.cluster })),
  );
  const ofGuard = surviving('guard', () => checkGuard(features, view, context));
  return [...diagnoseOne(rules, view, context), ...ofGuard, ...ofWorkloads].sort(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
}

/** A management cluster's workload clusters, by name, each with the context to check it in. */
export function workloadContexts(
  management: ClusterView,
  context: Context,
): { cluster: string; view: ClusterView; context: CheckContext }[] {
  return [...management.workloads]
    .sort(([a], [b]) => compare(a, b))
    .map(([cluster, view]) => {
      const [namespace = '', name = ''] = cluster.split('/');
      return { cluster, view, context: { ...context, workload: { management, namespace, name } } };
    });
}

function diagnoseOne(rules: readonly Rule[], view: ClusterView, context: CheckContext): Diagnosis[] {
  const gaps = new Map(view.gaps.map((gap) => [gap.what, gap]));
  return [
    ...rules.flatMap((rule) => surviving(rule.id, () => rule.check?.(view, context) ?? [])),
    ...[...gaps.values()].map(fromGap),
  ];
}

/** A bug in one rule must not hide what the others found, nor pass for a clean result. */
function surviving(rule: Diagnosis['rule'], check: () => Diagnosis[]): Diagnosis[] {
  try {
    return check();
  } catch (error) {
    const message = `the rule failed, so it checked nothing: ${causeOf(error)}.`;
    const remedy = 'Please report this as a bug, with a dump:\nkubectl interlock dump ./dump';
    return [{ rule, severity: 'warning', object: 'cluster', message, remedy }];
  }
}

function fromGap({ what, cause, remedy }: Gap): Diagnosis {
  const message = `could not check ${what}: ${cause.replace(/\.$/, '')}.`;
  return { rule: 'evidence', severity: 'info', object: 'cluster', message, remedy };
}
