// EndpointSlices and Endpoints say the same thing in two shapes. These edit either in place, and keep every other field.
import { isIPv6 } from 'node:net';
import type { V1Endpoints, V1EndpointSlice, V1EndpointSubset, V1ObjectReference } from '@kubernetes/client-node';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { Route } from '../../../kube/routing.ts';

/** As the API server sent it. */
export type RoutingObject = V1Endpoints | V1EndpointSlice;

/** Addresses that share a family and their ports: an EndpointSlice, or one subset of Endpoints. */
export interface AddressGroup {
  object: RoutingObject;
  family: string;
  ports: readonly { name?: string; port?: number }[];
  ready: readonly V1ObjectReference[];
  unready: readonly V1ObjectReference[];
  takeOut(uid: string): void;
  add(pod: Pod, ip: string): void;
}

const MANAGED_BY = 'endpointslice.kubernetes.io/managed-by';

export function familyOf(ip: string): string {
  return isIPv6(ip) ? 'IPv6' : 'IPv4';
}

/** A slice that another controller keeps, such as a mesh's, is left to it. */
export function groupsOf(kind: Route['source'], object: RoutingObject): AddressGroup[] {
  if (kind === 'Endpoints') return ((object as V1Endpoints).subsets ?? []).map((subset) => ofSubset(object, subset));
  const isKubernetes = object.metadata?.labels?.[MANAGED_BY] === 'endpointslice-controller.k8s.io';
  return isKubernetes ? [ofSlice(object as V1EndpointSlice)] : [];
}

function ofSlice(slice: V1EndpointSlice): AddressGroup {
  // An empty slice has `null` here.
  slice.endpoints ??= [];
  return {
    object: slice,
    family: slice.addressType,
    ports: slice.ports ?? [],
    ready: targetsOf(slice.endpoints.filter(({ conditions }) => conditions?.ready !== false)),
    unready: targetsOf(slice.endpoints.filter(({ conditions }) => conditions?.ready === false)),
    takeOut(uid) {
      // As the controller would write it: kube-proxy still uses it where a Node has nothing better.
      for (const endpoint of slice.endpoints.filter(({ targetRef }) => targetRef?.uid === uid)) {
        endpoint.conditions = { ...endpoint.conditions, ready: false, terminating: true };
      }
    },
    add(pod, ip) {
      const conditions = { ready: true, serving: true, terminating: false };
      const listed = slice.endpoints.find(({ targetRef }) => targetRef?.uid === pod.metadata.uid);
      if (listed) Object.assign(listed, { addresses: [ip], conditions });
      else slice.endpoints.push({ addresses: [ip], conditions, ...identityOf(pod) });
    },
  };
}

function ofSubset(object: RoutingObject, subset: V1EndpointSubset): AddressGroup {
  const [first] = [...(subset.addresses ?? []), ...(subset.notReadyAddresses ?? [])];
  return {
    object,
    family: familyOf(first?.ip ?? ''),
    ports: subset.ports ?? [],
    ready: targetsOf(subset.addresses ?? []),
    unready: targetsOf(subset.notReadyAddresses ?? []),
    takeOut(uid) {
      // A subset may not be left with no address at all.
      const { addresses = [], notReadyAddresses = [] } = subset;
      subset.notReadyAddresses = [...notReadyAddresses, ...addresses.filter(({ targetRef }) => targetRef?.uid === uid)];
      subset.addresses = addresses.filter(({ targetRef }) => targetRef?.uid !== uid);
    },
    add(pod, ip) {
      const { addresses = [], notReadyAddresses = [] } = subset;
      subset.addresses = [...addresses, { ip, ...identityOf(pod) }];
      subset.notReadyAddresses = notReadyAddresses.filter(({ targetRef }) => targetRef?.uid !== pod.metadata.uid);
    },
  };
}

function targetsOf(entries: readonly { targetRef?: V1ObjectReference }[]): V1ObjectReference[] {
  return entries.map(({ targetRef }) => targetRef ?? {});
}

function identityOf({ metadata, spec }: Pod): { nodeName?: string; targetRef: V1ObjectReference } {
  const { namespace, name, uid } = metadata;
  return { nodeName: spec.nodeName, targetRef: { kind: 'Pod', namespace, name, uid } };
}
