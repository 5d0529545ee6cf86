// Where the scheduler could put a pod's replacement, by taints, node selectors and volumes. Room, and affinity to
// other pods, are not looked at.
import type { NodeSelector } from './objects/fields.ts';
import type { Node } from './objects/hosts.ts';
import { claimsOf, type PersistentVolume, type Pod, type Toleration } from './objects/workloads.ts';
import { isOpen, ownTaintsOf } from './scheduling.ts';
import { selectsNode } from './selectors.ts';
import type { ClusterView, Derivation } from './view.ts';

interface Places {
  open: Node[];
  /** By `KEY=VALUE`. */
  byLabel: Map<string, Node[]>;
  /** The pods of one workload all ask the same. */
  answers: Map<string, Node[]>;
}

const PLACES: Derivation<Places> = {
  kinds: ['Node'],
  compute(view) {
    const open = view.list('Node').filter(isOpen);
    const byLabel = new Map<string, Node[]>();
    for (const node of open) {
      for (const label of Object.entries(node.metadata.labels).map((pair) => pair.join('='))) {
        if (!byLabel.get(label)?.push(node)) byLabel.set(label, [node]);
      }
    }
    return { open, byLabel, answers: new Map() };
  },
};

const VOLUMES_BY_CLAIM: Derivation<Map<string, PersistentVolume>> = {
  kinds: ['PersistentVolume'],
  compute: (view) => new Map(view.list('PersistentVolume').map((volume) => [claimOf(volume), volume])),
};

/** `NAMESPACE/NAME`, or empty if nothing claims it. */
export function claimOf({ spec: { claimRef } }: PersistentVolume): string {
  return claimRef ? `${claimRef.namespace}/${claimRef.name}` : '';
}

/** The volumes that are bound to its claims, as far as they were read. */
export function volumesOf(view: ClusterView, pod: Pod): PersistentVolume[] {
  return claimsOf(pod).flatMap((name) => view.derive(VOLUMES_BY_CLAIM).get(`${pod.metadata.namespace}/${name}`) ?? []);
}

/** Whether an open Node other than its own would take it. */
export function hasOtherPlace(view: ClusterView, pod: Pod): boolean {
  return placesFor(view, pod, 2).some(({ metadata }) => metadata.name !== pod.spec.nodeName);
}

/** The first `most` open Nodes that would take it, its own among them. Pods that ask the same get the same array. */
export function placesFor(view: ClusterView, pod: Pod, most: number): readonly Node[] {
  const places = view.derive(PLACES);
  const { tolerations = [] } = pod.spec;
  const selectors = nodeSelectorsOf(view, pod);
  const question = JSON.stringify([most, tolerations, selectors]);
  const known = places.answers.get(question);
  if (known) return known;

  const found: Node[] = [];
  for (const node of candidatesFor(places, selectors)) {
    if (found.length >= most) break;
    const isTolerated = ownTaintsOf(node).every((taint) => tolerations.some((one) => tolerates(one, taint)));
    if (isTolerated && selectors.every((selector) => selectsNode(selector, node))) found.push(node);
  }
  places.answers.set(question, found);
  return found;
}

/** A Node must meet them all. */
function nodeSelectorsOf(view: ClusterView, pod: Pod): NodeSelector[] {
  const { nodeSelector = {}, affinity } = pod.spec;
  const ofLabels = Object.entries(nodeSelector).map(([key, value]) => ({
    nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: [value] }], matchFields: [] }],
  }));
  return [
    ...ofLabels,
    affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    ...volumesOf(view, pod).map(({ spec }) => spec.nodeAffinity?.required),
  ].filter((selector) => selector !== undefined);
}

/** The Nodes with the rarest label that is required, so that pods which are each tied to a Node do not try them all. */
function candidatesFor({ open, byLabel }: Places, selectors: readonly NodeSelector[]): Node[] {
  let fewest = open;
  for (const { nodeSelectorTerms: terms } of selectors) {
    const required = terms.length === 1 ? terms.flatMap(({ matchExpressions }) => matchExpressions) : [];
    for (const { key, operator, values } of required) {
      if (operator !== 'In' || values.length !== 1) continue;
      const labelled = byLabel.get(`${key}=${values[0]}`) ?? [];
      if (labelled.length < fewest.length) fewest = labelled;
    }
  }
  return fewest;
}

export function tolerates(
  { key, operator, value = '', effect }: Toleration,
  taint: Node['spec']['taints'][number],
): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  if (operator === 'Gt') return Number(taint.value) > Number(value);
  if (operator === 'Lt') return Number(taint.value) < Number(value);
  return operator === 'Exists' || value === (taint.value ?? '');
}
