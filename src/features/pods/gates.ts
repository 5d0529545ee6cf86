import { causeOf } from '../../base/errors.ts';
import type { Mutation, Runtime } from '../../engine/feature.ts';
import { hasStatus, isTransient } from '../../kube/api/errors.ts';
import { GUARD_NAME, MANAGED } from '../../kube/marks.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import { isLive, isMirror, type Pod } from '../../kube/objects/workloads.ts';
import { workloadOf } from './backends.ts';
import { serviceName } from './findings.ts';
import { GATE, gateDue, hasGate } from './holds.ts';
import { servicesSelecting } from './protection.ts';
import { report } from './report.ts';
import { deletePod, dryRunGate, turnGate } from './writes.ts';

/** One probe serves a burst of new pods. */
const PROOF_LASTS_MS = 1000;

/** `untried` is a namespace with no pod to try it on, where only RBAC could be asked. */
type Proof = 'settable' | 'untried' | 'refused';

/** A gate that nobody sets keeps a healthy pod unready, so one is added only where it can be set. */
export class Gates {
  /** The namespaces in which setting one was refused, and since when. */
  readonly #refused = new Map<string, number>();
  #last: { namespace: string; until: number; proof: Promise<Proof> } | undefined;

  constructor(private readonly runtime: Runtime) {}

  async add(pod: Pod): Promise<Mutation | undefined> {
    const { namespace, name, labels } = pod.metadata;
    const via = servicesSelecting(this.runtime.cluster.view, pod, this.runtime.config()).find(({ gated }) => gated);
    const patch: Mutation['patch'] = [
      Object.keys(labels).length > 0
        ? { op: 'add', path: `/metadata/labels/${MANAGED.replace('/', '~1')}`, value: 'true' }
        : { op: 'add', path: '/metadata/labels', value: { [MANAGED]: 'true' } },
    ];
    // A controller's pod has no name yet.
    const owner = controllerOf(pod);
    const parent = owner && { apiVersion: '', ...owner, metadata: { namespace, name: owner.name, uid: owner.uid } };
    const mutation = { rule: 'endpoint-withdrawal', patch, about: name ? undefined : (parent ?? via?.service) };
    // A copy of a gated pod, restored from a backup perhaps, needs only the label by which it is found.
    if (hasGate(pod))
      return { ...mutation, message: 'labelled a new pod that came with the readiness gate, so that it is set.' };
    if (!via || isMirror(pod)) return undefined;
    const proof = await this.#proofFor(namespace);
    // Where the first try may fail, only a pod that its controller would replace is put at risk.
    if (proof === 'refused' || (proof === 'untried' && !workloadOf(pod))) return undefined;
    const gate = { conditionType: GATE };
    patch.push(
      pod.spec.readinessGates.length === 0
        ? { op: 'add', path: '/spec/readinessGates', value: [gate] }
        : { op: 'add', path: '/spec/readinessGates/-', value: gate },
    );
    const message = `added a readiness gate to a new pod of Service ${serviceName(via)}, so that it can be withdrawn before it stops.`;
    return { ...mutation, message };
  }

  /** Turns a pod's gate. If that is refused for good, has the pod replaced by one without a gate. */
  async set(pod: Pod, signal: AbortSignal): Promise<void> {
    const { runtime } = this;
    const { namespace, name, creationTimestamp = '' } = pod.metadata;
    try {
      await turnGate(runtime, pod, signal);
    } catch (error) {
      if (isTransient(error)) throw error;
      // A later pod has the gate from its template, and so would its replacement.
      const addedHere = Date.parse(creationTimestamp) <= this.#noteRefusal(namespace) + 2 * PROOF_LASTS_MS;
      if (gateDue(pod) !== 'True' || !workloadOf(pod) || !addedHere) throw error;
      if (!(await deletePod(runtime, pod, signal))) return;
      const message = `deleted ${name}, which could never be ready because setting its gate was refused: ${causeOf(error)}`;
      report(runtime, pod, undefined, 'delete', message);
    }
  }

  #proofFor(namespace: string): Promise<Proof> {
    if (this.#last?.namespace !== namespace || performance.now() > this.#last.until) {
      this.#last = { namespace, until: performance.now() + PROOF_LASTS_MS, proof: this.#probe(namespace) };
    }
    return this.#last.proof;
  }

  /** The API server checks RBAC before it looks for the pod, and admission policies only after. */
  async #probe(namespace: string): Promise<Proof> {
    const pod = this.runtime.cluster.view.list('Pod', namespace).find(isLive);
    try {
      await dryRunGate(this.runtime, namespace, pod?.metadata.name ?? `${GUARD_NAME}-permission-probe`);
      this.#refused.delete(namespace);
      return 'settable';
    } catch (error) {
      if (hasStatus(error, 404)) return this.#refused.has(namespace) ? 'refused' : 'untried';
      if (pod && !isTransient(error)) this.#noteRefusal(namespace);
      return 'refused';
    }
  }

  #noteRefusal(namespace: string): number {
    const since = this.#refused.get(namespace) ?? this.runtime.now();
    this.#refused.set(namespace, since);
    this.#last = undefined;
    return since;
  }
}
