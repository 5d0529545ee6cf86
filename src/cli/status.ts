// What `status` finds, as `-o json` prints it. The text is drawn from this alone.
import { compare } from '../base/text.ts';
import type { Features } from '../engine/features.ts';
import { guardEvidenceIn, overrides } from '../engine/installation/check.ts';
import type { Context } from '../engine/rule.ts';
import { readyBackends } from '../features/pods/backends.ts';
import { allProtected } from '../features/pods/protection.ts';
import { NOT_COVERED, type Sleepless, sleeplessWorkloads } from '../features/pods/sleep/coverage.ts';
import { nameOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import { guardPodOf, hostNodes } from '../topology/guard-pods.ts';
import { describeGuard, type GuardReport } from './report.ts';

export interface Status {
  cluster: string;
  /** Absent where its registration was not read. */
  guard?: GuardReport & {
    /** By rule, as its elected replica last published them. */
    modes?: Record<string, string>;
  };
  protected: {
    service: string;
    reason: string;
    /** Absent where its pods were not read. */
    readyBackends?: number;
    /** Some of its pods have no sleep. This is all of `withoutSleep` in one text. */
    notYet?: { message: string; remedy: string };
    withoutSleep: Sleepless[];
  }[];
  /** What can fail even with a sleep. */
  notCovered: string[];
  hosts: { node: string; guardPod: boolean; cordoned: boolean }[];
  held: { object: string; since?: string; forSeconds?: number; waitingFor: string }[];
  overrides: { object: string; message: string }[];
  /** What could not be read, and why. */
  gaps: string[];
}

export function statusOf(features: Features, cluster: string, view: ClusterView, context: Context): Status {
  const evidence = guardEvidenceIn(view);
  const held = features.flatMap((feature) => feature.holds?.(view, context) ?? []);
  return {
    cluster,
    guard: evidence && { ...describeGuard(evidence), modes: evidence.leader?.modes },
    protected: allProtected(view, context.settings)
      .map((via) => {
        const withoutSleep = sleeplessWorkloads(view, via.service, context.settings);
        const read = view.covers('Pod', via.service.metadata.namespace);
        return {
          service: nameOf(via.service),
          reason: via.reason,
          readyBackends: read ? readyBackends(view, via.service).length : undefined,
          notYet: withoutSleep.length > 0 ? inOneText(withoutSleep) : undefined,
          withoutSleep,
        };
      })
      .sort((a, b) => compare(a.service, b.service)),
    notCovered: NOT_COVERED,
    hosts: hostNodes(view).map((node) => {
      const { namespace, name } = guardPodOf(view, node);
      const guardPod = view.get('Pod', namespace, name) !== undefined;
      return { node: node.metadata.name, guardPod, cordoned: node.spec.unschedulable === true };
    }),
    held: held
      .filter(({ routine, waitingFor }) => !routine || waitingFor)
      .map(({ object, what, since, waitingFor = what }) => ({
        object: nameOf(object),
        ...(since !== undefined && {
          since: new Date(since).toISOString(),
          forSeconds: Math.max(0, Math.round((context.now - since) / 1000)),
        }),
        waitingFor,
      }))
      .sort((a, b) => compare(a.object, b.object)),
    overrides: overrides(view, context).map(({ object, message }) => ({ object, message })),
    gaps: view.gaps.map(({ what, cause }) => `${what}: ${cause}`),
  };
}

function inOneText(workloads: readonly Sleepless[]): { message: string; remedy: string } {
  return {
    message: workloads.map(({ message }) => message).join(' '),
    remedy: [...new Set(workloads.map(({ remedy }) => remedy))].join('\n'),
  };
}
