// Cluster API waits on a hook without end. So a Machine carries the guard's only once its deletion is admitted, or
// while that would be refused: a dead guard then stops nothing that was safe when it died.
import type { Config } from '../../../config/config.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { judge } from '../../../engine/judge.ts';
import { type Policy, policyFor } from '../../../engine/policy.ts';
import type { Finding } from '../../../engine/rule.ts';
import type { Change } from '../../../kube/change.ts';
import { partsOf } from '../../../kube/informer.ts';
import { GUARD_NAME, PRE_DRAIN, PRE_TERMINATE } from '../../../kube/marks.ts';
import { hasExternalEtcd, type Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { machinesOf } from '../../../topology/locate.ts';
import { clusterOf, controlPlaneOf } from '../../../topology/ownership.ts';
import { isDismantled, type Removal, removalOf } from '../../../topology/removal.ts';
import { hasCleanupHook } from '../../../topology/roles.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { waitsForHooks } from './waits-for-hooks.ts';

/** The hook follows this rule's mode. */
export const HOOK_RULE = 'apiserver-rotation';
export const HOOK_KINDS = ['Machine', 'Cluster', 'KubeadmControlPlane'] as const;

/** The cluster, read and probed afresh for a Machine's deletion. */
export interface DeletionFacts {
  change: Change;
  view: ClusterView;
  policy: Policy;
  /** Unset where no rule has a say. */
  removal?: Removal;
}

/** What admission would say of a Machine's deletion, if it were asked for now. */
export interface DeletionReview extends DeletionFacts {
  /** The findings of enforced rules that do not allow it. */
  refusals: Finding[];
}

/** The name of the hook that this Machine may carry. Undefined if it must carry none. */
export function hookFor(view: ClusterView, config: Config, now: number, machine: Machine): string | undefined {
  const policy = policyFor(view, config, now, machine);
  if (!controlPlaneSettingsIn(config).retire || !policy.enforces(HOOK_RULE) || policy.outOfReach) return undefined;

  const cluster = clusterOf(view, machine);
  const kcp = controlPlaneOf(view, machine);
  if (!cluster || !kcp || isDismantled(view, cluster.metadata)) return undefined;
  if (machinesOf(view, cluster.metadata).length < 2) return undefined;
  if (hasExternalEtcd(kcp) || !hasCleanupHook(machine)) return undefined;
  // `clusterctl move` pauses the Cluster, and then waits for the hooks to go.
  if (cluster.spec.paused && !machine.metadata.deletionTimestamp) return undefined;
  return (waitsForHooks(kcp) ? PRE_TERMINATE : PRE_DRAIN) + GUARD_NAME;
}

export async function gatherForDeletion(
  runtime: Runtime,
  machine: Machine,
  signal: AbortSignal,
): Promise<DeletionFacts> {
  const view = runtime.cluster.view.fork();
  // The rules pass a deletion that has begun.
  const asNew = { ...machine, metadata: { ...machine.metadata, deletionTimestamp: undefined } };
  const actor = { username: GUARD_NAME, groups: [] };
  const change: Change = { type: 'remove-host', step: 'delete-machine', machine: asNew, actor };
  await runtime.gatherer.gather(view, change, signal);
  signal.throwIfAborted();
  const policy = policyFor(view, runtime.config(), runtime.now(), machine);
  return { change, view, policy, removal: removalOf(view, change) };
}

export async function reviewDeletion(runtime: Runtime, machine: Machine, signal: AbortSignal): Promise<DeletionReview> {
  const facts = await gatherForDeletion(runtime, machine, signal);
  const enforced = runtime.rules.filter(({ id }) => facts.policy.enforces(id));
  const findings = judge(enforced, facts.view, facts.change, { now: runtime.now(), settings: runtime.config() });
  return { ...facts, refusals: findings.filter(({ verdict }) => verdict !== 'allow') };
}

export function machineAt(view: ClusterView, key: string): Machine | undefined {
  return view.get('Machine', ...partsOf(key));
}
