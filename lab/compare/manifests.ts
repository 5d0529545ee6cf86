import type { Manifest } from '../api.ts';
import { READY_AFTER_ANNOTATION } from '../kubelet/pod-worker.ts';

/** What kind of application both arms of a comparison run. */
export interface Shape {
  kind: 'Deployment' | 'StatefulSet' | 'DaemonSet' | 'Job';
  name: string;
  namespace: string;
  /** Nodes that its pods are confined to, or none for any. */
  nodes: string[];
  /** A Deployment's. */
  strategy?: object;
  /** The Service's own `settle`. */
  settle?: string;
  /** Another Service, never protected, that selects the same pods under this `externalTrafficPolicy`. */
  secondService?: 'Cluster' | 'Local';
  /** A preStop hook that does not sleep, so that the guard adds none. */
  ownHook?: boolean;
  /** A hand-written preStop sleep. */
  sleepSeconds?: number;
  /** How long a new pod takes to become ready. */
  readyAfterMs?: number;
  /** Laid over the pod's spec. */
  podSpec?: object;
}

const HOSTNAME = 'kubernetes.io/hostname';

export function servicesOf({ name, namespace, settle, secondService }: Shape, protect: boolean): Manifest[] {
  const spec = { selector: { app: name }, ports: [{ port: 443 }] };
  const annotations = { 'kube-interlock.dev/protect': String(protect), 'kube-interlock.dev/settle': settle };
  const services = [{ metadata: { name, namespace, annotations }, spec }];
  const second = {
    metadata: { name: `${name}-second`, namespace },
    spec: { ...spec, type: 'NodePort', externalTrafficPolicy: secondService },
  };
  return [...services, ...(secondService ? [second] : [])].map((one) => ({
    apiVersion: 'v1',
    kind: 'Service',
    ...one,
  }));
}

export function workloadOf(shape: Shape, replicas: number): Manifest {
  const { kind, name, namespace, strategy } = shape;
  const selector = { matchLabels: { app: name } };
  const template = templateOf(shape);
  const specs = {
    Deployment: { selector, template, replicas, strategy },
    StatefulSet: { selector, template, replicas, serviceName: name },
    DaemonSet: { selector, template },
    // Otherwise each pod that is removed counts as failed, and its replacement waits twice as long as the last.
    Job: { template, parallelism: replicas, completions: 1000, podReplacementPolicy: 'Failed' },
  };
  return {
    apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1',
    kind,
    metadata: { name, namespace },
    spec: specs[kind],
  };
}

function templateOf({ kind, name, nodes, ownHook, sleepSeconds, readyAfterMs, podSpec }: Shape): object {
  const labels = { app: name };
  const onItsNodes = { matchExpressions: [{ key: HOSTNAME, operator: 'In', values: nodes }] };
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onItsNodes] } };
  const preStop = sleepSeconds ? { sleep: { seconds: sleepSeconds } } : { exec: { command: ['true'] } };
  const lifecycle = ownHook || sleepSeconds ? { preStop } : undefined;
  return {
    metadata: { labels, annotations: readyAfterMs ? { [READY_AFTER_ANNOTATION]: String(readyAfterMs) } : undefined },
    spec: {
      containers: [{ name, image: 'idle', lifecycle }],
      restartPolicy: kind === 'Job' ? 'Never' : 'Always',
      affinity: nodes.length > 0 ? { nodeAffinity } : undefined,
      ...podSpec,
    },
  };
}
