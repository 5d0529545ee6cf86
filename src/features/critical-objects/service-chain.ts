// The links between an API server and a backend: Service, port, endpoints, pods.
import { count, listOf, shellWord } from '../../base/text.ts';
import type { Diagnosis } from '../../engine/rule.ts';
import { isReady } from '../../kube/disruption.ts';
import { isTrue, nameOf } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { type Route, routesOf, SERVICE_NAME_LABEL } from '../../kube/routing.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';

/** A root cause. It is an error unless it says otherwise. */
export type Cause = Pick<Diagnosis, 'object' | 'message' | 'remedy'> & Partial<Pick<Diagnosis, 'severity'>>;

export interface Backend {
  namespace: string;
  name: string;
  port?: number;
  /** An APIService unless it says so. */
  caller?: 'webhook';
}

/** Undefined if its endpoints were not read. `preferred` is the kind that the caller goes by. */
export function hasReadyEndpoint(
  view: ClusterView,
  namespace: string,
  name: string,
  preferred?: Route['source'],
): boolean | undefined {
  const read = (['Endpoints', 'EndpointSlice'] as const).filter((kind) => view.covers(kind, namespace));
  const sources = preferred && read.includes(preferred) ? [preferred] : read;
  return sources.length === 0
    ? undefined
    : routesOf(view, namespace, name).some(({ source }) => sources.includes(source));
}

export function missingService(view: ClusterView, { namespace, name, caller }: Backend): Cause | undefined {
  if (view.get('Service', namespace, name) || !view.covers('Service', namespace, name)) return undefined;
  return {
    object: `service/${namespace}/${name}`,
    message: `the Service ${namespace}/${name} does not exist.`,
    remedy: `Install the component that it belongs to again.${caller ? '' : ' If that was removed on purpose, delete its APIService too.'}`,
  };
}

export function firstBrokenLink(view: ClusterView, backend: Backend, source?: Route['source']): Cause | undefined {
  const { namespace, name, port, caller = 'APIService' } = backend;
  const service = view.get('Service', namespace, name);
  const missing = missingService(view, backend);
  if (missing || service?.spec.type === 'ExternalName') return missing;
  const object = `service/${namespace}/${name}`;
  const inspect = (what: string): string => `kubectl -n ${shellWord(namespace)} ${what}`;

  const servicePort = service?.spec.ports.find((one) => one.port === port);
  if (service && port !== undefined && !servicePort) {
    const ports = listOf(service.spec.ports.map((one) => String(one.port))) || 'none';
    const message = `the Service ${namespace}/${name} has no port ${port}. It has: ${ports}.`;
    return { object, message, remedy: `Add that port to the Service, or correct the port that the ${caller} names.` };
  }

  const ready = hasReadyEndpoint(view, namespace, name, source);
  const pods = service && podsBehind(view, service);
  if (ready === true) {
    if (!servicePort || portNamesOf(view, backend).includes(servicePort.name ?? '')) return undefined;
    const message = `the endpoints of ${namespace}/${name} have no port for the Service's port ${port}.`;
    return { object, message, remedy: `Make its targetPort, ${servicePort.targetPort ?? port}, a port of its pods.` };
  }
  if (ready === undefined && (!pods || pods.some(isReady))) return undefined;

  const empty = `the Service ${namespace}/${name} has no ready endpoints`;
  if (!service || !pods) {
    return { object, message: `${empty}.`, remedy: `See why:\n${inspect(`describe service ${shellWord(name)}`)}` };
  }
  const selector = selectorText(service.spec.selector);
  if (pods.length === 0) {
    const remedy = `Correct the selector, or see why the workload has no pods:\n${inspect('get deployments,daemonsets,events')}`;
    return { object, message: `${empty}: no pod matches its selector, ${selector}.`, remedy };
  }
  if (!pods.some(isReady)) {
    const states = listOf(pods.map((pod) => `${pod.metadata.name} (${stateOf(pod)})`));
    const remedy = `See why:\n${inspect(`describe pods -l ${shellWord(selector)}`)}`;
    return { object, message: `${empty}: none of its ${count(pods.length, 'pod')} is ready: ${states}.`, remedy };
  }
  const target = (servicePort ?? service.spec.ports[0])?.targetPort;
  const named = pods.flatMap(({ spec }) => spec.containers).flatMap(({ ports }) => ports.map((one) => one.name));
  if (typeof target === 'string' && !named.includes(target)) {
    const message = `${empty}: its targetPort is "${target}", and its pods have no port of that name.`;
    return { object, message, remedy: 'Correct the targetPort, or name that port in the pods.' };
  }
  return {
    object,
    message: `${empty}, though ${listOf(pods.filter(isReady).map(nameOf))} is ready.`,
    remedy: 'The endpoint controllers are behind: check that kube-controller-manager is running and has a leader.',
  };
}

/** Undefined where they were not read, or the Service does not go by pods. */
export function podsBehind(
  view: ClusterView,
  { metadata: { namespace }, spec: { selector } }: Service,
): Pod[] | undefined {
  if (Object.keys(selector).length === 0 || !view.covers('Pod', namespace)) return undefined;
  return view.list('Pod', namespace).filter(({ metadata }) => hasLabels(metadata.labels, selector));
}

function portNamesOf(view: ClusterView, { namespace, name }: Backend): string[] {
  const slices = view
    .list('EndpointSlice', namespace)
    .filter(({ metadata }) => metadata.labels[SERVICE_NAME_LABEL] === name);
  const subsets = view.get('Endpoints', namespace, name)?.subsets ?? [];
  return [...slices, ...subsets].flatMap(({ ports }) => ports.map((port) => port.name ?? ''));
}

function stateOf({ metadata, spec, status }: Pod): string {
  if (metadata.deletionTimestamp) return 'terminating';
  const waiting = status.containerStatuses.map(({ state }) => state.waiting?.reason).find(Boolean);
  if (waiting) return waiting;
  if (!spec.nodeName) return 'not scheduled';
  const gate = spec.readinessGates.find(({ conditionType }) => !isTrue(status.conditions, conditionType));
  if (gate && isTrue(status.conditions, 'ContainersReady')) return `readiness gate ${gate.conditionType} is off`;
  return status.phase === 'Running' ? 'failing its readiness probe' : (status.phase ?? 'Pending');
}
