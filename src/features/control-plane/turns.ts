import { once } from 'node:events';
import { causeOf } from '../../base/errors.ts';
import { backoff, sleep } from '../../base/waiting.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf } from '../../kube/api/paths.ts';
import type { Change, HostRemoval } from '../../kube/change.ts';
import { clusterConcerned, isSelfHosted } from '../../topology/locate.ts';
import { removalOf } from '../../topology/removal.ts';
import { kindOf } from '../../kube/kinds.ts';
import type { Lease } from '../../kube/objects/hosts.ts';
import type { Reader } from '../../kube/read.ts';
import { isExpendable } from './standing.ts';
import { type Finding, worstOf } from '../../engine/rule.ts';
import type { Enforcement, Runtime } from '../../engine/feature.ts';
import { isHeld, reserve, unreserve } from '../../kube/reservation.ts';

/** In the guarded cluster, under one name, so that its own guard and its management cluster's share it. */
export const TURN = { namespace: 'kube-system', name: 'kube-interlock-control-plane' };
/** The longest that another webhook may hold the same request. */
const TURN_SECONDS = 30;
const RULE = 'control-plane-budget';

/** Gives one removal at a time its turn, from its admission until the cluster shows it. */
export class Turns {
  #running: AbortSignal | undefined;

  constructor(private readonly runtime: Runtime) {}

  async run(signal: AbortSignal): Promise<void> {
    this.#running = signal;
    if (!signal.aborted) await once(signal, 'abort');
  }

  enforce(enforcement: Enforcement): Promise<Finding[]> | undefined {
    const { change, view, findings, overridden } = enforcement;
    if (change.type !== 'remove-host' || overridden || !enforcement.enforces(RULE)) return undefined;
    const removal = worstOf(findings) === 'allow' ? removalOf(view, change) : undefined;
    if (!removal || removal.onlyWarn || isExpendable(removal.plane, removal.host)) return undefined;
    return this.#take(enforcement, change, removal.host.name).catch((error: unknown) => [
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
    const ending = refused ? unreserve(guarded, turn.lease) : this.#endOnceShown(guarded, turn.lease, change);
    // A turn that cannot be ended expires.
    void ending.catch(() => undefined);
    return again.findings;
  }

  async #endOnceShown(guarded: Reader, lease: Lease, change: HostRemoval): Promise<void> {
    // k3s removes the member some time after the Node, and without etcd access nothing shows that.
    if (change.step === 'delete-node') return;
    const object = change.step === 'delete-machine' ? change.machine : change.node;
    const path = pathOf(kindOf(object) ?? 'Node', object);
    for (let tries = 0; isHeld(lease, guarded.now()) && !this.#running?.aborted; tries++) {
      await sleep(backoff(tries, 2000), this.#running);
      const found = await this.runtime.client
        .get<{ metadata: { uid?: string; deletionTimestamp?: string }; spec?: { unschedulable?: boolean } }>(path)
        .catch(ignoring(404));
      const gone = found?.metadata.uid !== object.metadata.uid;
      if (gone || found.metadata.deletionTimestamp || found.spec?.unschedulable) return unreserve(guarded, lease);
    }
  }
}
