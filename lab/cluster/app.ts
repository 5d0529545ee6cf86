import type { V1EndpointSlice, V1EnvVar, V1Pod, V1Service } from '@kubernetes/client-node';
import { ApiError, type Manifest } from '../api.ts';
import { Load } from '../load.ts';
import { Authority, base64 } from '../pki.ts';
import { untilSleepsAdded } from '../sleeps.ts';
import { until } from '../wait.ts';
import type { Admin } from './admin.ts';
import { Balancer } from './balancer.ts';
import type { Traffic } from './client.ts';
import type { Host } from './host.ts';
import { NGINX_CONTAINER } from './pods/nginx.ts';
import { type ClientKind, PORTS, type Stream } from './pods/protocol.ts';
import { podSpec } from './pods/spec.ts';
import { isReady } from './status.ts';

export interface AppOptions {
  /** Of its namespace, its workload and its Service. */
  name: string;
  /** The Service's `kube-interlock.dev/protect`. With true, deploy waits until new pods get the guard's sleep. */
  protect: boolean;
  /** Default: a Deployment. A DaemonSet has a pod on each worker. */
  kind?: 'Deployment' | 'StatefulSet' | 'DaemonSet';
  /** Default: the lab's own. */
  server?: 'lab' | 'nginx';
  /** Default: 2. No two of one revision share a worker, so an evicted one returns with the uncordon. */
  replicas?: number;
  preStopSeconds?: number;
  /** How long the server goes on serving after SIGTERM. Default: 0. */
  lingerSeconds?: number;
  /**
   * Besides HTTP at its ClusterIP: a UDP port, an APIService, or a balancer under `externalTrafficPolicy: Local`.
   * A UDP port slows every sync of kube-proxy in which the endpoints change.
   */
  expose?: 'udp' | 'aggregated-api' | 'local-balancer';
  serviceAnnotations?: Record<string, string>;
  /** Laid over the pod's spec. */
  podSpec?: object;
}

const RATE = 50;
/** Each of these costs a TLS handshake, and three arms at the full rate are more than two cores can serve. */
const API_RATE = 10;

/** A workload behind a Service, in a namespace of its own. Its pods have the label app=NAME. */
export class App {
  readonly name: string;
  /** "NAMESPACE/NAME" of its workload and its Service. */
  readonly reference: string;
  readonly kind: NonNullable<AppOptions['kind']>;
  private readonly group: string;
  private clusterIP = '';
  private balancer: Balancer | undefined;

  constructor(
    private readonly cluster: Admin & { controlPlane: Host[]; workers: Host[] },
    readonly options: AppOptions,
  ) {
    this.name = options.name;
    this.kind = options.kind ?? 'Deployment';
    this.reference = `${this.name}/${this.name}`;
    this.group = `${this.name}.lab.test`;
  }

  async deploy(): Promise<this> {
    const { api } = this.cluster;
    const { name, protect, expose } = this.options;
    await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    await until(`the ServiceAccount of ${name}`, () => api.get('ServiceAccount', `${name}/default`));
    const { spec } = await api.create<V1Service>(this.service());
    this.clusterIP = spec?.clusterIP ?? '';
    // Each replica of the guard learns of a Service by itself, so one API server's answer proves little.
    const servers = this.cluster.controlPlane.map((host) => this.cluster.apiAt(host.name));
    if (protect) await untilSleepsAdded(servers, name, name);

    const authority = expose === 'aggregated-api' ? await Authority.create(name) : undefined;
    const identity = await authority?.issue({ commonName: name, names: [`${name}.${name}.svc`] });
    await api.apply(this.workload({ TLS_CERT: identity?.cert, TLS_KEY: identity?.key }));
    await this.untilSettled();

    if (authority) await this.register(authority);
    if (expose === 'local-balancer') {
      this.balancer = await Balancer.forNodePort(spec?.ports?.[0]?.nodePort ?? 0, spec?.healthCheckNodePort ?? 0);
    }
    return this;
  }

  /** Resolves once its pods are gone. The namespace takes a little longer. */
  async remove(): Promise<void> {
    const { api } = this.cluster;
    await this.balancer?.stop();
    await api.delete('APIService', `v1.${this.group}`);
    await api.delete('Namespace', this.name);
    await api.delete('Service', this.reference);
    await api.delete(this.kind, this.reference);
    await until(`the pods of ${this.name} to go`, async () => (await this.pods()).length === 0, 90_000);
  }

  /** Including any that are terminating or have lost their labels. */
  pods(): Promise<V1Pod[]> {
    return this.cluster.api.list<V1Pod>('Pod', { namespace: this.name });
  }

  /** Waits until it has only the pods that it should, all ready and routed, and returns them. */
  untilSettled(timeoutMs: number = 90_000): Promise<V1Pod[]> {
    const { api } = this.cluster;
    const settled = async (): Promise<V1Pod[] | undefined> => {
      const workload = await api.get<{ spec: { replicas?: number } }>(this.kind, this.reference);
      const pods = await this.pods();
      const replicas = this.kind === 'DaemonSet' ? this.cluster.workers.length : workload?.spec.replicas;
      if (pods.length !== replicas || !pods.every(isReady)) return undefined;
      const slices = await api.list<V1EndpointSlice>('EndpointSlice', { namespace: this.name });
      const routed = slices.flatMap((slice) => slice.endpoints ?? []).filter(({ conditions }) => conditions?.ready);
      return routed.length === replicas ? pods : undefined;
    };
    return until(`the pods of ${this.name} to be ready and routed`, settled, timeoutMs);
  }

  /** Requests for a client to send: to the balancer if there is one, else to the ClusterIP. */
  stream(kind: ClientKind = 'new', rate: number = RATE): Stream {
    const { address, port } = this.balancer ?? { address: this.clusterIP, port: kind === 'udp' ? PORTS.udp : 80 };
    return { kind, address, port, rate };
  }

  /** Reads its aggregated API at a steady rate, through each API server in turn. */
  loadApi(rate: number = API_RATE): Traffic {
    const load = new Load((sequence) => this.callApi(sequence), { rate, maxInFlight: Infinity });
    return { stop: async () => ({ ...(await load.stop()), startedAt: load.startedAt }) };
  }

  private async callApi(sequence: number): Promise<true> {
    const { controlPlane } = this.cluster;
    const api = this.cluster.apiAt(controlPlane[sequence % controlPlane.length]?.name ?? 'cp-1');
    const answer = await api.request('GET', `/apis/${this.group}/v1/samples`, { timeoutMs: 3000 });
    if (!answer.ok) throw new ApiError('aggregated API', answer);
    return true;
  }

  private async register(authority: Authority): Promise<void> {
    const { name, group } = this;
    const priorities = { groupPriorityMinimum: 100, versionPriority: 100 };
    await this.cluster.api.apply({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: `v1.${group}` },
      spec: {
        group,
        version: 'v1',
        ...priorities,
        service: { name, namespace: name },
        caBundle: base64(authority.cert),
      },
    });
    const throughEach = (): Promise<unknown> => Promise.all(this.cluster.controlPlane.map((_, n) => this.callApi(n)));
    await until(`${group} to answer`, throughEach);
  }

  private service(): Manifest {
    const { name, protect, expose, serviceAnnotations } = this.options;
    const annotations = { 'kube-interlock.dev/protect': String(protect), ...serviceAnnotations };
    const ports = [
      { name: 'http', port: 80, targetPort: PORTS.http },
      ...(expose === 'aggregated-api' ? [{ name: 'https', port: 443, targetPort: PORTS.https }] : []),
      ...(expose === 'udp' ? [{ name: 'udp', port: PORTS.udp, protocol: 'UDP' }] : []),
    ];
    const local = expose === 'local-balancer' && { type: 'LoadBalancer', externalTrafficPolicy: 'Local' };
    const spec = { selector: { app: name }, ports, ...local };
    return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace: name, annotations }, spec };
  }

  private workload(settings: Record<string, string | undefined>): Manifest {
    const { name, server, replicas = 2, preStopSeconds, lingerSeconds = 0 } = this.options;
    const labels = { app: name };
    const selector = { matchLabels: labels };
    const env: V1EnvVar[] = Object.entries({ ...settings, LINGER_SECONDS: String(lingerSeconds) }).map(
      ([variable, value]) => ({ name: variable, value }),
    );
    const lifecycle = preStopSeconds ? { preStop: { sleep: { seconds: preStopSeconds } } } : undefined;
    const apart = {
      topologyKey: 'kubernetes.io/hostname',
      labelSelector: selector,
      matchLabelKeys: ['pod-template-hash'],
    };
    const spec = {
      ...podSpec('server', PORTS.http, { env, lifecycle, ...(server === 'nginx' && NGINX_CONTAINER) }),
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
      ...this.options.podSpec,
    };
    const byKind = { Deployment: { replicas }, StatefulSet: { replicas, serviceName: name }, DaemonSet: {} };
    return {
      apiVersion: 'apps/v1',
      kind: this.kind,
      metadata: { name, namespace: name },
      spec: { ...byKind[this.kind], selector, template: { metadata: { labels }, spec } },
    };
  }
}
