import { causeOf } from '../../base/errors.ts';
import type { AdmissionHandler, Enforcement, Runtime } from '../../engine/feature.ts';
import { type Finding, worstOf } from '../../engine/rule.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf } from '../../kube/api/paths.ts';
import type { Change, HostRemoval } from '../../kube/change.ts';
import { Controller, type Result } from '../../kube/controller.ts';
import { kindOf } from '../../kube/kinds.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { Lease } from '../../kube/objects/hosts.ts';
import type { Reader } from '../../kube/read.ts';
import { isHeld, reserve, unreserve } from '../../kube/reservation.ts';
import { clusterConcerned, isSelfHosted } from '../../topology/locate.ts';
import { subjectOf } from '../../topology/ownership.ts';
import { removalOf } from '../../topology/removal.ts';
import { isLoneEviction } from './guard-pods/cordoner.ts';
import { isExpendable } from './health.ts';

/** In the guarded cluster, under one name, so that its own guard and its management cluster's share it. */
export const TURN = { namespace: 'kube-system', name: 'kube-interlock-control-plane' };
/** The longest that another webhook may hold the same request. */
export const TURN_SECONDS = 30;
const RULE = 'control-plane-budget';
const LOOK_EVERY_MS = 250;

/** Gives one removal at a time its turn, from its admission until the cluster shows it. */
export class TurnHandler implements AdmissionHandler {
  /** Ends the turns that this replica gave. One that it cannot end expires. */
  readonly controller = new Controller({ name: 'control-plane-turns', workers: 8, reconcile: (key) => this.#end(key) });
  /** By the UID of the Lease. Without `object`, the removal was refused after all. */
  readonly #given = new Map<string, { guarded: Reader; lease: Lease; object?: KubeObject }>();

  constructor(private readonly runtime: Runtime) {}

  async enforce(enforcement: Enforcement): Promise<Finding[] | undefined> {
    const { change, view, findings, overridden } = enforcement;
    if (change.type !== 'remove-host' || overridden || !enforcement.enforces(RULE)) return undefined;
    // A lone eviction takes no turn: no cordon follows to end it, and the budget lets only one guard pod go anyway.
    if (isLoneEviction(view, change, this.runtime.now())) return undefined;
    if (worstOf(findings) !== 'allow') return undefined;
    const removal = removalOf(view, change);
    if (!removal || removal.onlyWarn || isExpendable(removal.plane, removal.host)) return undefined;
    return this.#take(enforcement, change, removal.host.name).catch((error: unknown): Finding[] => [
      ...findings,
      {
        rule: RULE,
        verdict: 'unknown',
        message: `the removal could not be reserved: ${causeOf(error)}.`,
        remedy: `Try again. The guard must be able to write the Lease ${TURN.namespace}/${TURN.name} in that cluster.`,
      },
    ]);
  }

  async #take(enforcement: Enforcement, change: Change & HostRemoval, holder: string): Promise<Finding[]> {
    const { view, findings, signal } = enforcement;
    const { client, workloads, now } = this.runtime;
    const cluster = clusterConcerned(view, change);
    const remote = cluster && !isSelfHosted(view, cluster);
    const guarded = { now, client: remote ? await workloads.connect(cluster.namespace, cluster.name, signal) : client };
    const turn = await reserve(guarded, { ...TURN, holder, seconds: TURN_SECONDS }, signal);
    if (!turn.won) {
      const message = `${holder} must wait its turn: the removal of ${turn.holder} was admitted a moment ago.`;
      const remedy = `Try again once ${turn.holder} is gone. If that removal does not start, its turn ends within ${TURN_SECONDS}s.`;
      return [...findings, { rule: RULE, verdict: 'wait', message, remedy, evidence: { underWay: [turn.holder] } }];
    }
    // The last turn may have ended, because its removal had begun, after this one was first judged.
    const again = await enforcement.rejudge();
    const refused = worstOf(again.findings) !== 'allow';
    // Any other step's turn is left to expire: its member goes some time later, and without etcd access nothing shows when.
    const willShowOnObject = ['delete-machine', 'cordon', 'drain'].includes(change.step);
    if (refused || willShowOnObject) {
      const { uid } = turn.lease.metadata;
      this.#given.set(uid, { guarded, lease: turn.lease, object: refused ? undefined : subjectOf(view, change) });
      this.controller.enqueue(uid, refused ? 0 : LOOK_EVERY_MS);
    }
    return again.findings;
  }

  async #end(key: string): Promise<Result> {
    const turn = this.#given.get(key);
    if (turn && isHeld(turn.lease, turn.guarded.now())) {
      if (turn.object && !(await this.#hasBegun(turn.object))) return { requeueAfter: LOOK_EVERY_MS };
      await unreserve(turn.guarded, turn.lease);
    }
    // The same host may have been given the turn again meanwhile.
    if (this.#given.get(key) === turn) this.#given.delete(key);
    return undefined;
  }

  async #hasBegun(object: KubeObject): Promise<boolean> {
    const found = await this.runtime.client
      .get<{ metadata: { uid?: string; deletionTimestamp?: string }; spec?: { unschedulable?: boolean } }>(
        pathOf(kindOf(object) ?? 'Node', object),
      )
      .catch(ignoring(404));
    const isGone = found?.metadata.uid !== object.metadata.uid;
    return isGone || Boolean(found.metadata.deletionTimestamp) || found.spec?.unschedulable === true;
  }
}
