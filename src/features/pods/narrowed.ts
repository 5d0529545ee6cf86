import { groupBy } from '../../base/collections.ts';
import type { Kind, ObjectOf } from '../../kube/kinds.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import { SERVICE_NAME_LABEL } from '../../kube/routing.ts';
import { SelectorIndex } from '../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../kube/view.ts';
import { ownLabels } from './holds.ts';

/** One pass over the cluster. Admission does without it, since every change to a pod would undo it. */
const OWN_OBJECTS: Derivation<(service: Service) => Partial<Record<Kind, KubeObject[]>>> = {
  kinds: ['Service', 'Pod', 'EndpointSlice'],
  compute(view) {
    const selecting = view.list('Service').filter(({ spec }) => Object.keys(spec.selector).length > 0);
    const index = new SelectorIndex(selecting, ({ spec }) => ({ matchLabels: spec.selector, matchExpressions: [] }));
    const pods = index.group(view.list('Pod'), ownLabels);
    const slices = groupBy(
      view.list('EndpointSlice'),
      ({ metadata }) => `${metadata.namespace}/${metadata.labels[SERVICE_NAME_LABEL]}`,
    );
    return (service) => ({
      Pod: pods.get(service) ?? [],
      EndpointSlice: slices.get(`${service.metadata.namespace}/${service.metadata.name}`) ?? [],
    });
  },
};

/** The view, listing only this Service's pods and EndpointSlices, so that checking every Service takes linear time. */
export function narrowedTo(view: ClusterView, service: Service): ClusterView {
  return listingOnly(view, view.derive(OWN_OBJECTS)(service));
}

export function listingOnly(view: ClusterView, own: Partial<Record<Kind, KubeObject[]>>): ClusterView {
  return {
    saved: view.saved,
    evidence: view.evidence,
    gaps: view.gaps,
    workloads: view.workloads,
    get: (kind, namespace, name) => view.get(kind, namespace, name),
    list: <K extends Kind>(kind: K, namespace?: string) =>
      (own[kind] as ObjectOf<K>[] | undefined) ?? view.list(kind, namespace),
    covers: (kind, namespace, name) => view.covers(kind, namespace, name),
    ageOf: (kind, namespace, now) => view.ageOf(kind, namespace, now),
    derive: (derivation) => view.derive(derivation),
  };
}
