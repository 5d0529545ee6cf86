// What `status` finds, as `-o json` prints it. The text is drawn from this alone.
import { compare } from '../base/text.ts';
import type { Config } from '../config/config.ts';
import type { Features } from '../engine/features.ts';
import { guardEvidenceIn, overrides } from '../engine/installation/check.ts';
import type { Context } from '../engine/rule.ts';
import { budgetIn, checkGuardPods, type ClusterStatus, clusterStatuses } from '../features/control-plane/index.ts';
import {
  allProtected,
  NOT_COVERED,
  readyBackends,
  type Sleepless,
  sleeplessWorkloads,
} from '../features/pods/index.ts';
import { nameOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import { guardPodsOf, hostNodes } from '../topology/guard-pods.ts';
import { homeIn } from '../topology/home.ts';
import { controlPlaneIn } from '../topology/locate.ts';
import { type RunningVersions, runningVersions } from '../topology/running-versions.ts';
import { describeGuard, type GuardReport, type RetiredNode, retiredNodes } from './report.ts';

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
  /** If not, `protected` is empty whatever the cluster holds. */
  servicesRead: boolean;
  /** What can fail even with a sleep. */
  notCovered: string[];
  hosts: {
    node: string;
    /** Absent where the pods of the guard's namespace were not read. */
    guardPod?: boolean;
    cordoned: boolean;
    /** Why its guard pod cannot be made, scheduled or started. */
    fault?: { message: string; remedy: string };
  }[];
  versions: RunningVersions;
  retired: RetiredNode[];
  /** The disruption budget over the guard pods, if there is one. */
  budget?: { minAvailable: number; disruptionsAllowed: number };
  /** Cluster API's Clusters that have a KubeadmControlPlane. */
  clusters: ClusterStatus[];
  held: { object: string; since?: string; forSeconds?: number; waitingFor: string }[];
  overrides: { object: string; message: string }[];
  /** What could not be read, and why. */
  gaps: string[];
}

export function statusOf(features: Features, cluster: string, view: ClusterView, config: Config, now: number): Status {
  const context = { now, settings: config };
  const evidence = guardEvidenceIn(view);
  const held = features.flatMap((feature) => feature.holds?.(view, context) ?? []);
  const budget = budgetIn(view);
  const plane = controlPlaneIn(view);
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
    servicesRead: view.covers('Service') || view.list('Service').length > 0,
    notCovered: NOT_COVERED,
    hosts: hostsOf(view, context),
    versions: runningVersions(plane),
    retired: retiredNodes(plane),
    budget: budget && {
      minAvailable: Number(budget.spec.minAvailable),
      disruptionsAllowed: budget.status.disruptionsAllowed ?? 0,
    },
    clusters: clusterStatuses(view, config, now),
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

function hostsOf(view: ClusterView, context: Context): Status['hosts'] {
  const faults = checkGuardPods(view, context);
  const podsRead = view.covers('Pod', homeIn(view));
  return hostNodes(view).map((node) => {
    const fault = faults.find(({ object }) => object === nameOf(node));
    const hasGuardPod = guardPodsOf(view, node.metadata.name).some(({ spec }) => spec.nodeName);
    return {
      node: node.metadata.name,
      guardPod: podsRead ? hasGuardPod : undefined,
      cordoned: node.spec.unschedulable === true,
      fault: fault && { message: fault.message, remedy: fault.remedy },
    };
  });
}

function inOneText(workloads: readonly Sleepless[]): { message: string; remedy: string } {
  return {
    message: workloads.map(({ message }) => message).join(' '),
    remedy: [...new Set(workloads.map(({ remedy }) => remedy))].join('\n'),
  };
}
