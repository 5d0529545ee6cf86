import type { V1Endpoints, V1Node, V1Pod } from '@kubernetes/client-node';
import { referenceTo } from '../resources.ts';
import { until } from '../wait.ts';
import { Admin } from './admin.ts';
import { App, type AppOptions } from './app.ts';
import { Client } from './client.ts';
import { Guard } from './guard.ts';
import { Host } from './host.ts';
import { HOST_NAMES, type HostName, INSIDE } from './layout.ts';
import { isReady } from './status.ts';

const RECOVERY_MS = 180_000;

/** A handle on the running cluster. It holds no state of its own, so every test file can make one. */
export class Cluster extends Admin {
  readonly hosts = HOST_NAMES.map((name) => new Host(name));
  readonly controlPlane = this.hosts.filter((host) => host.isControlPlane);
  readonly workers = this.hosts.filter((host) => !host.isControlPlane);
  readonly guard = new Guard(this, () => this.hosts);

  constructor() {
    super(INSIDE.kubeconfig);
  }

  host(name: HostName): Host {
    return new Host(name);
  }

  /** Resolves once the application's pods are ready and routed. */
  deploy(options: AppOptions): Promise<App> {
    return new App(this, options).deploy();
  }

  /** A pod on that host, from which to load Services. It outlasts drains. */
  client(host: HostName = 'cp-1'): Promise<Client> {
    return Client.on(this, this.host(host));
  }

  /** Freezes the controller managers, and so the endpoint controllers. They lose their leadership after 10 s of it. */
  async withControllersFrozen<T>(meanwhile: () => Promise<T>): Promise<T> {
    const signal = (name: 'STOP' | 'CONT'): Promise<unknown> =>
      Promise.all(this.controlPlane.map((host) => host.signal('kube-controller-manager', name)));
    try {
      await signal('STOP');
      return await meanwhile();
    } finally {
      await signal('CONT');
    }
  }

  /** Repairs and uncordons every host, and waits until the cluster is whole. */
  async recover(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.repair()));
    await this.untilWhole();
    await this.must(['uncordon', ...HOST_NAMES]);
  }

  /** Waits for every API server to be ready and in rotation, and for every Node and system pod to be ready. */
  async untilWhole(): Promise<void> {
    const whole = async (): Promise<boolean> => {
      for (const { name } of this.controlPlane) {
        const { ok } = await this.apiAt(name).request('GET', '/readyz', { timeoutMs: 3000 });
        if (!ok) throw new Error(`The API server of ${name} is not ready`);
      }
      const [nodes, pods, endpoints] = await Promise.all([
        this.api.list<V1Node>('Node'),
        this.api.list<V1Pod>('Pod', { namespace: 'kube-system' }),
        this.api.get<V1Endpoints>('Endpoints', 'default/kubernetes'),
      ]);
      const unready = [...nodes, ...pods, ...(await this.guard.replicas())].filter((object) => !isReady(object));
      if (unready.length > 0) throw new Error(`Not ready: ${unready.map(referenceTo).join(', ')}`);
      const staticPods = pods.filter((pod) => pod.metadata?.labels?.tier === 'control-plane');
      const hosts = this.controlPlane.length;
      const inRotation = endpoints?.subsets?.[0]?.addresses?.length;
      return nodes.length === this.hosts.length && staticPods.length === 4 * hosts && inRotation === hosts;
    };
    await until('the cluster to be whole', whole, RECOVERY_MS);
  }

  /** What to read after a failure. */
  async diagnostics(): Promise<string> {
    const parts = await Promise.all([
      this.show('get', 'nodes'),
      this.show('get', 'pods', '--all-namespaces', '--output=wide'),
      this.show('events', '--all-namespaces', '--types=Warning'),
      this.guard.logs(),
    ]);
    return parts.join('\n\n');
  }
}
