// What to change in a Service's late endpoints.
import { groupBy } from '../../../base/collections.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { type AddressGroup, familyOf, type RoutingObject } from './groups.ts';

/** The controller's own size for a slice, and far below the API's limit. */
const MOST_ADDED = 100;

export interface Facts {
  service: Service;
  /** The pods that have been terminating or gone for too long, by UID. Such a pod never comes back. */
  late: ReadonlySet<string>;
  /** The Service's ready pods, just read from the API server. */
  serving: readonly Pod[];
}

export interface Correction {
  object: RoutingObject;
  /** The names of pods. */
  takenOut: string[];
  added: string[];
}

/** Edits the groups, and returns the objects to write. Those that gain an address come first. */
export function correct(groups: readonly AddressGroup[], facts: Facts): Correction[] {
  const corrections = new Map<RoutingObject, Correction>();
  const correctionOf = ({ object }: AddressGroup): Correction => {
    const correction = corrections.get(object) ?? { object, takenOut: [], added: [] };
    corrections.set(object, correction);
    return correction;
  };
  const serving = new Set(facts.serving.map(({ metadata }) => metadata.uid));
  for (const family of groupBy(groups, (group) => group.family).values()) {
    const routed = family.flatMap(({ ready }) => ready.map(({ uid = '' }) => uid));
    if (!routed.some((uid) => facts.late.has(uid))) continue;
    if (!routed.some((uid) => serving.has(uid))) {
      const additions = additionsTo(family, facts);
      // A terminating pod that still sleeps is better than no endpoint at all.
      if (additions.length === 0) continue;
      for (const { group, pod, ip } of additions) {
        group.add(pod, ip);
        correctionOf(group).added.push(pod.metadata.name);
      }
    }
    for (const group of family) {
      for (const { uid = '', name = '' } of group.ready) {
        if (!facts.late.has(uid)) continue;
        group.takeOut(uid);
        correctionOf(group).takenOut.push(name);
      }
    }
  }
  return [...corrections.values()].sort((a, b) => b.added.length - a.added.length);
}

interface Addition {
  group: AddressGroup;
  pod: Pod;
  ip: string;
}

function additionsTo(family: readonly AddressGroup[], { service, serving }: Facts): Addition[] {
  const additions: Addition[] = [];
  for (const pod of serving) {
    const fitting = family.filter((group) => hasPortsOf(group, service, pod));
    const group = fitting.find(({ unready }) => unready.some(({ uid }) => uid === pod.metadata.uid)) ?? fitting[0];
    const ip = pod.status.podIPs.map((address) => address.ip).find((one) => familyOf(one) === group?.family);
    if (group && ip) additions.push({ group, pod, ip });
  }
  return additions.slice(0, MOST_ADDED);
}

/** A named target port can have another number in each pod, and the Service's ports may have changed since. */
function hasPortsOf({ ports }: AddressGroup, service: Service, pod: Pod): boolean {
  const ownPorts = pod.spec.containers.flatMap((container) => container.ports);
  return ports.every(({ name = '', port }) => {
    const target = service.spec.ports.find((one) => (one.name ?? '') === name)?.targetPort;
    const number = typeof target === 'string' ? ownPorts.find((one) => one.name === target)?.containerPort : target;
    return number === port;
  });
}
