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
      if (plane.spare !== undefined) this.#reported.delete(key);
      return;
    }
    const odd = disagreement.odd.map(({ name }) => name);
    const last = this.#reported.get(key);
    const object = carrierOf(plane, disagreement, !workload);
    if (!object || (last?.odd === odd.join() && now() - last.at < REPEAT_AFTER_MS)) return;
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

/** The object to carry the Event. A workload cluster's Nodes are not here. */
function carrierOf({ hosts, kcp }: ControlPlane, { odd }: Disagreement, own: boolean): KubeObject | undefined {
  const objectOn = (host?: Host): KubeObject | undefined => host?.machine ?? (own ? host?.node : undefined);
  return objectOn(odd[0]) ?? kcp ?? hosts.map(objectOn).find(Boolean);
}
