import type { V1Pod, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import { existsSync, readFileSync } from 'node:fs';
import { untilAdmissionSynced } from './admission-sync.ts';
import { Api } from './api.ts';
import { BACKEND_IMAGE, backendRuntime } from './backend-server.ts';
import { Backend, type BackendOptions } from './backends.ts';
import { Balancer } from './balancer.ts';
import { ControlPlane } from './control-plane.ts';
import { type Controllers, createControllers } from './controllers.ts';
import { follow } from './follow.ts';
import { Guard, type GuardOptions } from './guard.ts';
import type { Host, HostSettings } from './host.ts';
import { kubeadmObjects } from './kubeadm.ts';
import { Kubelet, type KubeletSettings } from './kubelet/kubelet.ts';
import { processRuntime } from './kubelet/process-runtime.ts';
import { idleRuntime, Images } from './kubelet/runtime.ts';
import { hasCondition } from './kubelet/status.ts';
import { INTERLOCK } from './paths.ts';
import type { KeyPair } from './pki.ts';
import { type Flags, outputOf, run, type RunOptions, type RunResult } from './process.ts';
import { kubernetesVersion } from './programs.ts';
import { Site } from './site.ts';
import { sleep, until } from './wait.ts';

const CONTROLLER_LINES = 8;

export interface LabOptions {
  /** Control-plane hosts, named cp-1, cp-2, … Default: 1. */
  hosts?: number;
  /** Worker nodes, named worker-1, worker-2, … Default: 2. */
  workers?: number;
  /** More API server flags, without dashes. The function form can first write files and issue certificates. */
  apiServerFlags?: Flags | ((site: Site) => Flags | Promise<Flags>);
  /** More names for the API servers' certificates. */
  certSANs?: string[];
  /** More controllers for the controller manager. */
  controllers?: string[];
  /** How long a silent kubelet's Node stays Ready. Default: 40 s, the least that Kubernetes takes. */
  nodeGraceMs?: number;
}

export interface NamedBalancerOptions {
  /** Made to resolve, until site.removeName(name). */
  name?: string;
  /** Default: 6443. */
  port?: number;
  /** Default: every host's API server. */
  backends?: () => string[];
}

/** Starts a control plane in the sandbox. Stop it when done. */
export async function startLab(options: LabOptions = {}): Promise<Lab> {
  const site = await Site.create();
  try {
    return await Lab.start(site, options);
  } catch (error) {
    await site.stop();
    throw error;
  }
}

export class Lab {
  /** The administrator's client, through the balancer. */
  readonly api: Api;
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** Such as "v1.34.3". */
  readonly version: string;
  /** A client certificate for etcd, in the shape of the product's `etcd` setting. */
  readonly etcdClient: HostSettings['etcdClient'];
  readonly images = new Images();
  readonly kubelets = new Map<string, Kubelet>();
  private readonly guards: Guard[] = [];
  private readonly pods = new Map<string, V1Pod>();
  private readonly kubeletSettings: KubeletSettings;

  private constructor(
    readonly site: Site,
    readonly adminCredentials: KeyPair,
    readonly controlPlane: ControlPlane,
    readonly controllers: Controllers,
    { admin, kubernetesVersion, etcdClient }: HostSettings,
    { nodeGraceMs = 40_000 }: LabOptions,
  ) {
    this.api = admin;
    this.version = kubernetesVersion;
    this.etcdClient = etcdClient;
    this.kubeconfig = site.write('admin.kubeconfig', site.kubeconfigText(adminCredentials));
    const { images, pods } = this;
    this.kubeletSettings = { site, admin, images, pods, kubernetesVersion, nodeGraceMs };
    images.set(BACKEND_IMAGE, backendRuntime);
    // The image's entry point is the CLI; a pod that names its own command must say "interlock" or "…/interlock.js".
    const interlock = processRuntime(({ command, args }) => {
      const rest = command.slice(command.findIndex((word) => /interlock(\.js)?$/.test(word)) + 1);
      return { command: [process.execPath, INTERLOCK, ...rest, ...args] };
    });
    // A guard pod only waits to be probed, and no kubelet here probes.
    images.set(/(^|\/)kube-interlock([:@]|$)/, (context) =>
      context.pod.spec?.containers[0]?.args?.[0] === 'guard-pod' ? idleRuntime(context) : interlock(context),
    );
  }

  static async start(site: Site, options: LabOptions): Promise<Lab> {
    const { hosts = 1, workers = 2, apiServerFlags = {} } = options;
    const credentials = await site.ca.issue({ commonName: 'kubernetes-admin', organizations: ['system:masters'] });
    const admin = Api.connect(site.server, site.ca.cert, credentials);
    site.onStop(() => admin.close());
    const address = site.address();
    const etcdClient = site.writeKeyPair('etcd-client', await site.etcdCa.issue({ commonName: 'etcd-client' }));
    const settings: HostSettings = {
      site,
      admin,
      kubernetesVersion: kubernetesVersion(),
      etcdVersion: /\d+\.\d+\.\d+/.exec(outputOf(await run('etcd', ['--version'])))?.[0] ?? '',
      etcdClient: { caFile: site.path('etcd-ca.crt'), ...etcdClient },
      certSANs: [site.apiName, address, ...(options.certSANs ?? [])],
      apiServerFlags: {
        // No node lifecycle controller runs to lift the taint that this plugin puts on a new Node.
        'disable-admission-plugins': 'TaintNodesByCondition',
        'enable-aggregator-routing': true,
        ...(typeof apiServerFlags === 'function' ? await apiServerFlags(site) : apiServerFlags),
      },
    };
    const controlPlane = new ControlPlane(settings, address);
    const controllers = await createControllers(site, options.controllers ?? []);
    const lab = new Lab(site, credentials, controlPlane, controllers, settings, options);

    await controlPlane.start(hosts);
    for (const daemon of [controllers.manager, controllers.endpoints, controllers.scheduler]) daemon.start();
    lab.dispatchPods();
    for (const host of lab.hosts) await lab.addNode(host.name, host);
    for (let index = 1; index <= workers; index++) await lab.addNode(`worker-${index}`);
    await until('the system namespaces', () => admin.get('Namespace', 'kube-public'));
    await admin.apply(...kubeadmObjects(site, lab.version, settings));
    await Promise.all(lab.hosts.map((host) => lab.untilMirrored(host)));
    await until('the controller manager', () => admin.get('ServiceAccount', 'default/default'), 60_000);
    await lab.controlPlane.untilInRotation();
    return lab;
  }

  get hosts(): Host[] {
    return this.controlPlane.hosts;
  }

  host(name: string): Host {
    const host = this.hosts.find((candidate) => candidate.name === name);
    if (!host) throw new Error(`The lab has no host ${name}.`);
    return host;
  }

  /** Joins one more control-plane host. */
  async addHost(): Promise<Host> {
    const host = await this.controlPlane.join();
    await this.addNode(host.name, host);
    await this.untilMirrored(host);
    return host;
  }

  /** Registers a Node with a stand-in kubelet: a worker, unless it is a host's. */
  async addNode(name: string, host?: Host): Promise<Kubelet> {
    const kubelet = await Kubelet.create(this.kubeletSettings, name, host?.address ?? this.site.address(), host);
    this.kubelets.set(name, kubelet);
    await kubelet.register();
    return kubelet;
  }

  kubectl(args: string[], options?: RunOptions): Promise<RunResult> {
    return run('kubectl', args, { ...options, env: { KUBECONFIG: this.kubeconfig, ...options?.env } });
  }

  /** The product's command line, as the administrator. */
  interlock(args: string[], options?: RunOptions): Promise<RunResult> {
    const env = { KUBECONFIG: this.kubeconfig, ...options?.env };
    return run(process.execPath, [INTERLOCK, ...args], { cwd: this.site.dir, ...options, env });
  }

  async startGuard(options: GuardOptions = {}): Promise<Guard> {
    const guard = await Guard.start(this, options);
    this.guards.push(guard);
    return guard;
  }

  deployAggregatedApi(options: BackendOptions = {}): Promise<Backend> {
    return new Backend(this.site, this.api, 'aggregated-api', options).deploy();
  }

  deployWebhook(options: BackendOptions = {}): Promise<Backend> {
    return new Backend(this.site, this.api, 'webhook', options).deploy();
  }

  /** A Deployment and a Service that nothing in the control plane depends on. */
  deployService(options: BackendOptions = {}): Promise<Backend> {
    return new Backend(this.site, this.api, 'service', options).deploy();
  }

  /** Freezes the endpoint controllers now, and resolves when they run again. */
  async stallEndpoints(ms: number): Promise<void> {
    this.controllers.endpoints.pause();
    await sleep(ms);
    this.controllers.endpoints.resume();
  }

  async startBalancer({ name, port = 6443, backends }: NamedBalancerOptions = {}): Promise<Balancer> {
    const address = this.site.address();
    backends ??= () => this.hosts.map((host) => `${host.address}:6443`);
    const balancer = new Balancer({ name, address, port, backends });
    await balancer.start();
    if (name) this.site.addName(name, address);
    this.site.onStop(() => balancer.stop());
    return balancer;
  }

  /** Waits until every working API server applies the webhook configurations as they are stored now. */
  untilAdmissionSynced(): Promise<void> {
    const working = this.hosts.filter((host) => host.balanced && host.apiServer.ready && host.etcd.ready);
    const servers = working.map((host) => host.api);
    return untilAdmissionSynced(this.api, servers);
  }

  /** Waits until the guard has registered for the namespace's evictions, and every API server knows it. */
  async untilGuarded(namespace: string): Promise<void> {
    await until(`the guard to register for ${namespace}`, async () => {
      const registration = await this.api.get<V1ValidatingWebhookConfiguration>(
        'ValidatingWebhookConfiguration',
        'kube-interlock',
      );
      return registration?.webhooks
        ?.filter(({ name }) => name.startsWith('pod-evictions'))
        .flatMap(({ namespaceSelector }) => namespaceSelector?.matchExpressions ?? [])
        .some(({ operator, values }) => operator === 'In' && values?.includes(namespace));
    });
    await this.untilAdmissionSynced();
  }

  /** The end of the stand-ins' log, the controllers' and the latest guard's, for a failed test. */
  diagnostics(lines: number = 30): string {
    const file = this.site.path('lab.log');
    const notes = existsSync(file) ? readFileSync(file, 'utf8').trimEnd().split('\n').slice(-lines) : [];
    const controllers = Object.entries({ ...this.controllers }).map(
      ([name, daemon]) =>
        `--- ${name}, ${daemon.running ? 'running' : 'not running'}\n${daemon.tail(CONTROLLER_LINES)}`,
    );
    return ['--- lab', ...notes, ...controllers, this.guards.at(-1)?.tail(lines) ?? ''].join('\n');
  }

  /** Kills every process and removes every file. */
  stop(): Promise<void> {
    return this.site.stop();
  }

  /** One watch serves every kubelet. */
  private dispatchPods(): void {
    follow<V1Pod>(this.site, this.api, '/api/v1/pods?fieldSelector=spec.nodeName!=', (pod, deleted) => {
      if (deleted) this.pods.delete(pod.metadata?.uid ?? '');
      else this.pods.set(pod.metadata?.uid ?? '', pod);
      this.kubelets.get(pod.spec?.nodeName ?? '')?.observe(pod, deleted);
    });
  }

  private async untilMirrored(host: Host): Promise<void> {
    for (const { pod } of [host.etcd, host.apiServer]) {
      const { name } = pod.metadata;
      await until(`the mirror pod ${name}`, () =>
        [...this.pods.values()].some((mirror) => mirror.metadata?.name === name && hasCondition(mirror, 'Ready')),
      );
    }
  }
}
