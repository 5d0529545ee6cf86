import type { V1Endpoints, V1Node, V1Pod } from '@kubernetes/client-node';
import { existsSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { Api } from '../api.ts';
import { outputOf, run, type RunOptions, type RunResult } from '../process.ts';
import { referenceTo } from '../resources.ts';
import { until } from '../wait.ts';
import { App, type AppOptions } from './app.ts';
import { Client } from './client.ts';
import { Guard } from './guard.ts';
import { Host } from './host.ts';
import { addressOf, API_PORT, HOST_NAMES, type HostName, INSIDE } from './layout.ts';
import { isReady } from './status.ts';

interface AdminKubeconfig {
  clusters: [{ cluster: { server: string; 'certificate-authority-data': string } }];
  users: [{ user: { 'client-certificate-data': string; 'client-key-data': string } }];
}

export interface CommandOptions extends RunOptions {
  /** Talk to this host's API server, and not to the balancer, which takes seconds to notice a broken one. */
  via?: HostName;
}

const RECOVERY_MS = 180_000;

/** A handle on the running cluster. It holds no state of its own, so every test file can make one. */
export class Cluster {
  readonly hosts = HOST_NAMES.map((name) => new Host(name));
  readonly controlPlane = this.hosts.filter((host) => host.isControlPlane);
  readonly workers = this.hosts.filter((host) => !host.isControlPlane);
  readonly guard = new Guard(this);
  /** The administrator's client, through the balancer. */
  readonly api: Api;
  /** The cluster's CA, and the administrator's certificate. */
  readonly tls: { ca: string; cert: string; key: string };

  constructor() {
    if (!existsSync(INSIDE.kubeconfig))
      throw new Error('There is no cluster here. Use: npm run cluster -- run COMMAND');
    const { clusters, users } = parse(readFileSync(INSIDE.kubeconfig, 'utf8')) as AdminKubeconfig;
    const [[{ cluster }], [{ user }]] = [clusters, users];
    const credentials = { cert: atob(user['client-certificate-data']), key: atob(user['client-key-data']) };
    this.tls = { ca: atob(cluster['certificate-authority-data']), ...credentials };
    this.api = Api.connect(cluster.server, this.tls.ca, credentials);
  }

  host(name: HostName): Host {
    return new Host(name);
  }

  /** The administrator's client, at one host's API server. */
  apiAt(host: HostName): Api {
    return this.api.at(serverOf(host));
  }

  kubectl(args: string[], { via, ...options }: CommandOptions = {}): Promise<RunResult> {
    return run('kubectl', [...(via ? [`--server=${serverOf(via)}`] : []), ...args], options);
  }

  /** The output of a kubectl command that has to succeed. */
  async must(args: string[], options?: CommandOptions): Promise<string> {
    return outputOf(await this.kubectl(args, options));
  }

  /** The product's command line, as built in dist/. */
  interlock(args: string[], options?: RunOptions): Promise<RunResult> {
    return run('interlock', args, options);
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
    const show = async (...args: string[]): Promise<string> => {
      const { stdout, stderr } = await this.kubectl(args, { timeoutMs: 10_000 });
      return (stdout + stderr).trimEnd().split('\n').slice(-60).join('\n');
    };
    const parts = await Promise.all([
      show('get', 'nodes'),
      show('get', 'pods', '--all-namespaces', '--output=wide'),
      show('events', '--all-namespaces', '--types=Warning'),
      this.guard.logs(),
    ]);
    return parts.join('\n\n');
  }
}

function serverOf(host: HostName): string {
  return `https://${addressOf(host)}:${API_PORT}`;
}
