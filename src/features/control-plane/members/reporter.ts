import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import { divergenceOf, foreignStatusOn } from '../../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { type ClusterRef, workloadKey } from '../../../topology/locate.ts';
import { describeDivergence, describeForeignMember } from '../divergence.ts';

export type Reporting = Pick<Decision, 'rule' | 'mode' | 'outcome'>;

interface Disagreement {
  /** Empty if there is no majority. */
  odd: Host[];
  message: string;
  remedy: string;
}

const REPEAT_AFTER_MS = 3_600_000;

/** Records a divergence when it appears or changes, and again each hour. */
export class DivergenceReporter {
  readonly #reported = new Map<string, { odd: string; at: number }>();

  constructor(private readonly runtime: Pick<Runtime, 'record' | 'now'>) {}

  report(plane: ControlPlane, workload: ClusterRef | undefined, observed: Reporting): void {
    const { record, now } = this.runtime;
    const key = workload ? workloadKey(workload) : '';
    const disagreement = disagreementIn(plane);
    if (!disagreement) {
      const isHealthKnown = plane.spare !== undefined;
      if (isHealthKnown) this.#reported.delete(key);
      return;
    }
    const odd = disagreement.odd.map(({ name }) => name);
    const last = this.#reported.get(key);
    const isRepeat = last?.odd === odd.join() && now() - last.at < REPEAT_AFTER_MS;
    if (isRepeat) return;
    const object = objectForEvent(plane, disagreement, workload);
    if (!object) return;
    this.#reported.set(key, { odd: odd.join(), at: now() });
    const message = `${disagreement.message} ${disagreement.remedy}`;
    record({ ...observed, verdict: 'deny', user: GUARD_NAME, action: 'compare', object, message, evidence: { odd } });
  }
}

function disagreementIn(plane: ControlPlane): Disagreement | undefined {
  const divergence = divergenceOf(plane);
  if (divergence) {
    const odd = plane.hosts.filter(({ member }) => member && divergence.odd.includes(member));
    return { odd, ...describeDivergence(plane, divergence) };
  }
  for (const host of plane.hosts) {
    const foreign = foreignStatusOn(plane, host);
    if (foreign) return { odd: [host], ...describeForeignMember(host, foreign) };
  }
  return undefined;
}

/** The odd host's if it has one, and otherwise the control plane's or any host's. */
function objectForEvent(
  { hosts, kcp }: ControlPlane,
  { odd }: Disagreement,
  workload: ClusterRef | undefined,
): KubeObject | undefined {
  // A workload cluster's Nodes are not in the cluster where the Event is written.
  const objectOf = (host?: Host): KubeObject | undefined => (workload ? host?.machine : (host?.machine ?? host?.node));
  return [objectOf(odd[0]), kcp, ...hosts.map(objectOf)].find(Boolean);
}
