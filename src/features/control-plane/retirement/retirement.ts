import { causeOf } from '../../../base/errors.ts';
import { within } from '../../../base/waiting.ts';
import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { evidenceOf } from '../../../engine/override.ts';
import type { Finding } from '../../../engine/rule.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import type { Change } from '../../../kube/change.ts';
import type { Result } from '../../../kube/controller.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import { EtcdAccess } from '../../../topology/etcd/access.ts';
import { type ClusterRef, clusterRefOf, isSelfHosted, machinesOf } from '../../../topology/locate.ts';
import { type Removal, removalOf } from '../../../topology/removal.ts';
import { deleteHelper, ensureHelper, helperName } from './helper-pod.ts';
import { nextStep, notYet, type Step, stuck } from './next-step.ts';
import { dropHook, hasOwnHook, type Progress, progressOf, RETIREMENT, showProgress } from './progress.ts';

const STEP_MS = 10_000;
export const STEP_PAUSE_MS = 250;
const HELD = { requeueAfter: 2000 };
const RULE = 'apiserver-rotation';

interface Subject {
  machine: Machine;
  cluster: ClusterRef;
  removal: Removal;
  progress: Progress;
}

/** Takes deleting Machines through the hook. Each step is decided afresh, so any replica can take the next one. */
export class RetirementReconciler {
  readonly #etcd: EtcdAccess;
  readonly #ledSince: number;

  constructor(private readonly runtime: Runtime) {
    this.#etcd = new EtcdAccess(runtime);
    this.#ledSince = runtime.now();
  }

  /** The hook is no longer wanted. */
  abandon(machine: Machine): Promise<void> {
    return this.#release(machine, 'Released: retirement is off for this cluster, or the cluster is being deleted.');
  }

  async advance(cached: Machine, outer: AbortSignal): Promise<Result> {
    const { cluster: live, client } = this.runtime;
    const cluster = clusterRefOf(live.view, cached);
    const siblings = cluster ? machinesOf(live.view, cluster) : [];
    if (!cluster || siblings.length < 2) return this.#release(cached, "Released: this is the cluster's last Machine.");
    // The drain runs again during the hook, and its condition with it.
    const waiting = progressOf(cached).helperAt === undefined ? notYet(cached, siblings) : undefined;
    if (waiting) return showProgress(client, cached, waiting, {}).then(() => HELD);
    const held = await within(STEP_MS, outer, (signal) => this.#step(cached, cluster, signal));
    return held ? HELD : { requeueAfter: STEP_PAUSE_MS };
  }

  /** Resolves with whether the Machine is held. */
  async #step(cached: Machine, cluster: ClusterRef, signal: AbortSignal): Promise<boolean> {
    const { cluster: live, gatherer, config, now, policyFor } = this.runtime;
    const view = live.view.fork();
    // Asked as if the deletion were new: the rules pass one that has begun.
    const change: Change = {
      type: 'remove-host',
      step: 'delete-machine',
      machine: { ...cached, metadata: { ...cached.metadata, deletionTimestamp: undefined } },
      actor: { username: GUARD_NAME, groups: [] },
    };
    await gatherer.gather(view, change, signal);
    signal.throwIfAborted();
    const machine = view.get('Machine', cluster.namespace, cached.metadata.name);
    if (!machine?.metadata.deletionTimestamp || !hasOwnHook(machine)) return false;
    const removal = removalOf(view, change);
    if (!removal) return this.abandon(machine).then(() => false);

    const { enforces } = policyFor(machine);
    const subject = { machine, cluster, removal, progress: progressOf(machine) };
    const step = nextStep({ ...subject, settings: config(), now: now(), ledSince: this.#ledSince, enforces });
    const finding = await this.#take(step, subject, signal);
    if (finding) await this.#hold(subject, finding);
    return finding !== undefined;
  }

  /** Resolves with a finding if the Machine must be held. */
  async #take(step: Step, subject: Subject, signal: AbortSignal): Promise<Finding | undefined> {
    const { client, now } = this.runtime;
    const { machine, removal, progress } = subject;
    if (step.do === 'hold') return step.finding;
    if (step.do === 'move-leader') return this.#moveLeader(step, subject, signal);
    if (step.do === 'stop') {
      await this.#stop(step.restoreAfterMs, subject, signal);
    } else if (step.do === 'settle') {
      const { helperAt = now(), unroutedAt = now() } = progress;
      await showProgress(client, machine, step.message, { helperAt, unroutedAt });
    } else if (step.exposed && progress.helperAt !== undefined) {
      await this.#failureOf(subject, signal, (guarded) => deleteHelper(guarded, removal.host.name));
      const last = machine.metadata.annotations[RETIREMENT];
      await this.#release(machine, `Released. ${step.message} Last: ${last}`, 'warned');
    } else {
      // A virtual IP or a balancer needs its own time to move.
      const ask = (guarded: KubeClient): Promise<string> => guarded.text('/readyz', { signal, timeoutMs: 3000 });
      const unserved = step.retired && (await this.#failureOf(subject, signal, ask));
      if (unserved) return stuck(`no other host serves the cluster's address yet: ${unserved}.`);
      await this.#release(machine, `Released. ${step.message}`, step.exposed ? 'warned' : 'acted');
    }
    return undefined;
  }

  async #moveLeader(
    { from, to }: Step & { do: 'move-leader' },
    { machine, cluster, removal, progress }: Subject,
    signal: AbortSignal,
  ): Promise<Finding | undefined> {
    const { client, cluster: live } = this.runtime;
    const moving = `etcd leadership from ${removal.host.name} to ${to.name}`;
    try {
      const route = await this.#etcd.route(removal.plane, { own: isSelfHosted(live.view, cluster), cluster }, signal);
      if (!route || !from.status || to.member?.id === undefined) throw new Error('the guard has no access to etcd');
      const leader = await route.open(from.status.endpoint);
      await leader.moveLeader(to.member.id, signal).finally(() => leader.close());
    } catch (error) {
      return stuck(`could not move ${moving}: ${causeOf(error)}.`);
    }
    this.#record(machine, { action: 'move-leader', message: `Moved ${moving}.` });
    await showProgress(client, machine, `Confirming the move of ${moving}.`, { helperAt: progress.helperAt });
    return undefined;
  }

  async #stop(restoreAfterMs: number, subject: Subject, signal: AbortSignal): Promise<void> {
    const { client, now } = this.runtime;
    const { machine, removal, progress } = subject;
    const { name: node, member } = removal.host;
    const started = { helperAt: progress.unroutedAt === undefined ? (progress.helperAt ?? now()) : now() };
    const waiting = `Waiting for the pod kube-system/${helperName(node)} to stop the API server of ${node}.`;
    // Written first: once the helper has run, the host looks dead to a guard that does not know of it.
    if (progress.helperAt === undefined) {
      await showProgress(client, machine, waiting, started);
      this.#record(machine, {
        action: 'retire',
        message: `Stopping the API server of ${node} before its member goes.`,
      });
    }
    const task = { node, member: member?.clientUrls[0] ?? 'https://127.0.0.1:2379', restoreAfterMs };
    const failure = await this.#failureOf(subject, signal, (guarded) => ensureHelper(this.runtime, guarded, task));
    const message = failure ? `Could not start the helper on ${node}: ${failure}.` : waiting;
    if (progress.helperAt !== undefined || failure) await showProgress(client, machine, message, started);
  }

  /** Acts through the cluster's own address, with Cluster API's credentials. A self-hosted guard may do without them. */
  #failureOf(
    { cluster }: Subject,
    signal: AbortSignal,
    act: (guarded: KubeClient) => Promise<unknown>,
  ): Promise<string | undefined> {
    const { workloads, client, cluster: live } = this.runtime;
    const guarded = workloads.connect(cluster.namespace, cluster.name, signal).catch((error: unknown) => {
      if (isSelfHosted(live.view, cluster)) return client;
      throw error;
    });
    return guarded.then(act).then(() => undefined, causeOf);
  }

  /** A refusal never times out into approval. */
  async #hold({ machine, removal, progress }: Subject, finding: Finding): Promise<void> {
    const { client } = this.runtime;
    const { rule, verdict, evidence } = finding;
    const cause = `${rule}: ${finding.message}`;
    const override = this.runtime.policyFor(machine).override;
    if (override) {
      await dropHook(client, machine, `Released by an override, although ${cause}`);
      const decision = { rule, verdict, message: finding.message, evidence: { ...evidence, ...evidenceOf(override) } };
      return this.#record(machine, { ...decision, action: 'release', outcome: 'overridden' });
    }
    const way = `To go ahead anyway: kubectl interlock override ${nameOf(machine)} --reason "…" --for 30m`;
    // While the API server is up, time spent held is not the helper's.
    const kept = removal.host.apiServer?.inRotation && verdict === 'deny' ? {} : progress;
    const before = machine.metadata.annotations[RETIREMENT] ?? '';
    await showProgress(client, machine, [cause, finding.remedy, way].join('\n'), kept);
    if (before.startsWith(`${rule}: `)) return;
    const outcome = verdict === 'deny' ? 'refused' : 'delayed';
    const message = `${finding.message} ${finding.remedy}`;
    this.#record(machine, { rule, verdict, outcome, evidence, action: 'hold', message });
  }

  async #release(machine: Machine, message: string, outcome: Decision['outcome'] = 'acted'): Promise<void> {
    // Only from the Machine as it was read, so that a cache that is behind cannot record a second release.
    await dropHook(this.runtime.client, machine, message, machine.metadata.resourceVersion);
    this.#record(machine, { action: 'release', outcome, message });
  }

  #record(object: Machine, decision: Pick<Decision, 'action' | 'message'> & Partial<Decision>): void {
    const usual = { rule: RULE, verdict: 'allow', outcome: 'acted', mode: 'enforce', user: GUARD_NAME } as const;
    this.runtime.record({ ...usual, object, ...decision });
  }
}
